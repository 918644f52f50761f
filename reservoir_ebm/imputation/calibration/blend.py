"""From the head's fill h and the beats' fills, blurred b and whole w, to the two results.

    estimate = h + α₁ (b - h) + α₂ (w - b) + α₃ slow(b - h) + α₄ sway
    whole    = the estimate where it shows the beats of w, and else w + α₅ slow(h - b) + α₆ sway

A small network gives each α at each sample. Until it is fitted, the estimate is the head's own,
except that fills which other leads helped are averaged with it by their precision.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from reservoir_ebm.core.arrays import Array, Array32, Signal
from reservoir_ebm.core.running import box_means
from reservoir_ebm.imputation.beatwise import signs
from reservoir_ebm.imputation.calibration.networks import SmallNetwork, points_of
from reservoir_ebm.imputation.calibration.raw_fill import WIDTH_FLOOR, Evidence, RawFill
from reservoir_ebm.signals.kind import Beats
from reservoir_ebm.signals.kinds import KINDS

FEATURES, HIDDEN, TERMS = 14 + signs.FEATURES + len(KINDS), 24, 6
OF_THE_ESTIMATE = 4  # terms; the rest are of the whole fill
POINTS = 24  # samples of each gap on which it is fitted
LOCAL_S, SLOW_S = 0.025, 0.2  # on each side
# The estimate's envelope differs from the whole fill's by this share: not at all, and wholly.
SAME, DIFFERENT = 0.12, 0.15
QUIET = 0.02  # an envelope under this is noise
BEAT_S = 0.12  # on each side, over which they are compared
ERROR_FLOOR = 0.003


class Blend(SmallNetwork):
    def __init__(self) -> None:
        super().__init__(FEATURES, HIDDEN, TERMS)

    def forward(self, evidence: Evidence) -> RawFill:
        head, beats, fs = evidence.head.completion, evidence.beats, evidence.head.fs
        sides = np.stack([head.below, head.above])
        if beats is None or not evidence.has_head:
            return RawFill(evidence, beats.whole if beats else head.values, head.values, sides)
        features, terms, prior = _inputs(evidence)
        alphas = self.scores(features).T if self.gaps else np.zeros_like(terms)
        alphas[0] += prior
        estimate = head.values + (alphas * terms)[:OF_THE_ESTIMATE].sum(0)
        drift = (alphas * terms)[OF_THE_ESTIMATE:].sum(0)
        if evidence.kind.beats and evidence.kind.beats.sways:
            drift = _smooth(drift, SLOW_S * fs)  # or a pulse that the head mistimed shows through
        whole = beats.whole + drift
        share = np.clip(alphas[0], 0, 1)
        sides += share * (np.stack([beats.below, beats.above]) - sides)
        sides += 2 * share * (1 - share) * np.abs(terms[0])
        if not evidence.kind.beats:
            whole = estimate
        elif evidence.head.has_members:  # only then does the estimate's own beat say anything
            whole = estimate + _lacking(estimate, whole, evidence.kind.beats, fs) * (
                whole - estimate
            )
        return RawFill(evidence, whole, estimate, sides)

    def fit(self, cases: Sequence[Evidence], truths: Sequence[Array]) -> None:
        """`truths` are the hidden samples, in the lead's unit."""
        rows = []
        for evidence, truth in zip(cases, truths, strict=True):
            if evidence.beats and evidence.has_head:
                features, terms, prior = _inputs(evidence)
                truth, at = evidence.on_scale(truth), points_of(len(truth), POINTS)
                misses = (
                    truth - evidence.head.completion.values - prior * terms[0],
                    truth - evidence.beats.whole,
                )
                rows.append((features[at], terms[:, at].T, np.transpose(misses)[at]))
        if not rows:
            return
        design, *arrays = (np.array(each, np.float32) for each in zip(*rows, strict=True))
        parts, wanted = map(torch.from_numpy, arrays)

        def loss(alphas: Tensor, rows: Tensor) -> Tensor:
            moves = (alphas * parts[rows]).split(OF_THE_ESTIMATE, -1)
            left = wanted[rows] - torch.stack([each.sum(-1) for each in moves], -1)
            return (left.abs().mean(1) + ERROR_FLOOR).log().mean()

        self.fit_in_batches(design, loss)


def _inputs(evidence: Evidence) -> tuple[Array32, Array, Array]:
    """The features (samples, FEATURES), the terms (TERMS, samples), and α₁ before any fit."""
    head, beats, fs = evidence.head.completion, evidence.beats, evidence.head.fs
    assert beats
    apart, size = beats.blurred - head.values, len(head.values)
    slow = _smooth(apart, SLOW_S * fs)
    sway = beats.sway + np.zeros(size)
    widths = [(each.below + each.above) / 2 for each in (head, beats)]
    slopes = [
        np.gradient(each) * fs / 100 if size > 1 else 0 * each
        for each in (head.values, beats.whole)
    ]
    local = [*widths, apart, beats.whole - beats.blurred, *slopes]
    sizes = (
        np.array(
            [
                *(_smooth(np.abs(each), LOCAL_S * fs) for each in local),
                beats.wander,
                *np.abs([slow, sway]),
            ]
        )
        + WIDTH_FLOOR
    )
    inward_s = (np.minimum(np.arange(size), np.arange(size)[::-1]) + 1) / fs
    of_the_gap = [
        np.log(size / fs),
        np.log(head.energy + 1e-6),
        head.imputed_fraction,
        evidence.head.missing_fraction,
    ]
    features = np.empty((size, FEATURES), np.float32)
    features[:, : len(sizes) + 1] = np.log([*sizes, inward_s]).T
    features[:, len(sizes) + 1 :] = [*of_the_gap, *beats.signs.features(), *evidence.kind_features]
    prior = evidence.guided * sizes[0] ** 2 / (sizes[0] ** 2 + sizes[1] ** 2)
    return features, np.stack([apart, beats.whole - beats.blurred, slow, sway, -slow, sway]), prior


def _lacking(estimate: Array, whole: Array, beats: Beats, fs: float) -> Signal:
    """From 0 to 1 at each sample: how far the estimate is from showing the whole fill's beats."""
    own, wanted = (beats.envelope(each.astype(np.float32), fs) for each in (estimate, whole))
    power = _smooth(np.maximum(own, wanted) ** 2, BEAT_S * fs) + QUIET**2
    share = np.sqrt(np.maximum(_smooth((own - wanted) ** 2, BEAT_S * fs), 0) / power)
    return _smooth(np.clip((share - SAME) / (DIFFERENT - SAME), 0, 1), LOCAL_S * fs)


def _smooth(values: Signal, half: float) -> Signal:
    return box_means(values.astype(np.float32), round(half))

"""From the head's fill h and the beats' fills, blurred b and whole w, to the two results.

    estimate = h + α₁ (b - h) + α₂ (w - b) + α₃ slow(b - h) + α₄ sway
    whole    = the estimate where it shows the beats of w, and else w + α₅ slow(h - b) + α₆ sway

A small network gives each α at each sample. Until it is fitted, the estimate is the head's own,
except that fills which other leads helped are averaged with it by their precision.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from reservoir_ebm.core.arrays import Array, Array32, Indices, Signal
from reservoir_ebm.core.running import box_means
from reservoir_ebm.imputation.beatwise import signs
from reservoir_ebm.imputation.calibration.evidence import Batch, Evidence
from reservoir_ebm.imputation.calibration.networks import SmallNetwork
from reservoir_ebm.imputation.calibration.raw_fill import WIDTH_FLOOR, RawFills
from reservoir_ebm.signals.kind import Beats
from reservoir_ebm.signals.kinds import KINDS

FEATURES, HIDDEN, TERMS = 14 + signs.FEATURES + len(KINDS), 24, 6
OF_THE_ESTIMATE = 4  # terms; the rest are of the whole fill
POINTS = 24  # samples of each gap on which it is fitted
KNOTS_FS = 90.0  # the α are worked out at this rate or more, and joined by lines
LOCAL_S, SLOW_S = 0.025, 0.2  # on each side
# The estimate's envelope differs from the whole fill's by this share: not at all, and wholly.
SAME, DIFFERENT = 0.12, 0.15
QUIET = 0.02  # an envelope under this is noise
BEAT_S = 0.12  # on each side, over which they are compared
ERROR_FLOOR = 0.003


class Blend(SmallNetwork):
    def __init__(self) -> None:
        super().__init__(FEATURES, HIDDEN, TERMS)

    def forward(self, batch: Batch) -> RawFills:
        own, sides, first = batch.head_curves[0], batch.head_curves[1:], batch.first
        if not batch.beats or not first.has_head:
            return RawFills(batch, batch.beat_curves[0] if batch.beats else own, own, sides)
        rows, step = batch.rows, max(int(first.head.fs / KNOTS_FS), 1)
        knots = np.flatnonzero(
            (rows.places % step == 0) | (rows.places == rows.spread(rows.lengths - 1))
        )
        features, terms, prior = _inputs(batch, knots)
        scores, samples = (
            self.scores(features).T * bool(self.gaps),
            np.arange(len(own), dtype=float),
        )
        alphas = np.array([np.interp(samples, knots, each) for each in scores])
        alphas[0] += prior
        moves, beats = alphas * terms, first.kind.beats
        estimate = own + moves[:OF_THE_ESTIMATE].sum(0)
        # Smoothed, or a beat that the head mistimed would show through.
        drift = _smooth(moves[OF_THE_ESTIMATE:].sum(0), SLOW_S, batch)
        whole, share = batch.beat_curves[0] + drift, alphas[0].clip(0, 1)
        sides = sides + share * (batch.beat_curves[2:4] - sides)
        sides += 2 * share * (1 - share) * np.abs(terms[0])
        if not beats:
            whole = estimate
        elif first.head.has_members:  # only then does the estimate's own beat say anything
            whole = estimate + _lacking(estimate, whole, beats, batch) * (whole - estimate)
        return RawFills(batch, whole, estimate, sides)

    def fit(self, cases: Sequence[Evidence], truths: Sequence[Array]) -> None:
        """`truths` are the hidden samples, in the lead's unit."""
        rows = []
        for batch in Batch.all_of(cases):
            if batch.beats and batch.first.has_head:
                truth, at = batch.on_scale(batch.own(truths)), batch.rows.points(POINTS)
                features, terms, prior = _inputs(batch, at)
                misses = truth - [batch.head_curves[0] + prior * terms[0], batch.beat_curves[0]]
                rows.append((features, terms.T[at], misses.T[at]))
        if not rows:
            return
        design, *arrays = (np.concatenate(each, dtype="f") for each in zip(*rows, strict=True))
        parts, wanted = map(torch.from_numpy, arrays)

        def loss(alphas: Tensor, rows: Tensor) -> Tensor:
            moves = (alphas * parts[rows]).split(OF_THE_ESTIMATE, -1)
            left = wanted[rows] - torch.stack([each.sum(-1) for each in moves], -1)
            return (left.abs().mean(1) + ERROR_FLOOR).log().mean()

        self.fit_in_batches(design, loss)


def _inputs(batch: Batch, at: Indices) -> tuple[Array32, Signal, Signal]:
    """The FEATURES `at` some samples; and at all, the TERMS and α₁ before any fit."""
    rows, fs = batch.rows, batch.first.head.fs
    own, own_below, own_above = batch.head_curves.astype(np.float32)
    whole, blurred, below, above, wander = batch.beat_curves.astype(np.float32)
    sway = np.concatenate([each.sway + 0 * each.whole for each in batch.beats], dtype="f")
    apart, sharpening, (before, after) = blurred - own, whole - blurred, rows.neighbours
    slow, per_step = _smooth(apart, SLOW_S, batch), fs / 100 / np.maximum(after - before, 1)
    slopes = [(each[after] - each[before]) * per_step for each in (own, whole)]
    local = np.array(
        [(own_below + own_above) / 2, (below + above) / 2, apart, sharpening, *slopes], "f"
    )
    sizes = np.concatenate([_smooth(np.abs(local), LOCAL_S, batch), np.abs([wander, slow, sway])])
    sizes += WIDTH_FLOOR
    inward = np.minimum(rows.places + 1, rows.spread(rows.lengths) - rows.places)
    heads = [each.head for each in batch.gaps]
    of_the_gap: list[ArrayLike] = [
        np.log(rows.lengths / fs),
        np.log([each.completion.energy + 1e-6 for each in heads]),
        [each.completion.imputed_fraction for each in heads],
        [each.missing_fraction for each in heads],
    ]
    constant = np.concatenate([np.array(of_the_gap), batch.context_features.T], dtype="f")
    gap = rows.edges.searchsorted(at, "right") - 1
    logs = np.log(np.concatenate([sizes.take(at, 1), [inward[at] / fs]], dtype="f"))
    features = np.moveaxis(np.concatenate([logs, constant.take(gap, 1)]), 0, -1)
    prior = batch.first.guided * sizes[0] ** 2 / (sizes[0] ** 2 + sizes[1] ** 2)
    return features, np.array([apart, sharpening, slow, sway, -slow, sway]), prior


def _lacking(estimate: Array, whole: Array, beats: Beats, batch: Batch) -> Signal:
    """From 0 to 1 at each sample: how far the estimate is from showing the whole fill's beats."""
    own, wanted = beats.envelope(np.array([estimate, whole], "f"), batch.first.head.fs, batch.rows)
    power, apart = _smooth(np.square([np.maximum(own, wanted), own - wanted]), BEAT_S, batch)
    share = np.sqrt(np.maximum(apart, 0) / (power + QUIET**2))
    return _smooth(((share - SAME) / (DIFFERENT - SAME)).clip(0, 1), LOCAL_S, batch)


def _smooth(values: Signal, half_s: float, batch: Batch) -> Signal:
    return box_means(
        np.asarray(values, np.float32), round(half_s * batch.first.head.fs), batch.rows
    )

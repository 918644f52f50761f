"""Restoring clipped peaks. A clipped sample is a bound: the truth lies beyond the rail."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.gaps import Fill
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.imputation.calibration.networks import SmallNetwork, pinball
from reservoir_ebm.imputation.lead import Lead

FLANK = np.array([0, 0.08, 0.16, 0.3, 0.5, 0.8, 1.3, 2.0])  # in widths of the clipped stretch
SLOPE_AT = 2  # the place in FLANK up to which each side's slope is taken
KNOTS = np.linspace(0, 1, 9)
QUANTILES = np.array([0.05, 0.5, 0.95])
RAW_FACTORS = np.array([0.15, 0.85, 2.5])  # on the arch, for each quantile, before any fit
FLOOR = 0.01  # in QRS heights
APPROACH = 1.2  # a signal that jumps further than this to get there was on no rail
FEATURES, HIDDEN = 2 * len(FLANK) + 5, 32


@dataclass(frozen=True)
class Clip:
    """Samples `start` to `stop` lie beyond `rail`, on its `side`: 1 above and -1 below.

    `flanks` (2, FLANK) are the signal's depth short of the rail, outward from each end, and
    `reach` the rail's distance from the lead's level, both in QRS heights of size `height`.
    """

    start: int
    stop: int
    rail: float
    side: int
    flanks: Array
    reach: float
    height: float
    fs: float

    @classmethod
    def of(cls, lead: Lead, start: int, stop: int) -> "Clip | None":
        """None if the signal does not run up to it, as with a code for "no signal"."""
        width, (level, gain) = stop - start + 1, lead.usual
        first = max(start - 2 * width - 1, 0)
        near = np.array(lead.signal[first : stop + 2 * width + 1], np.float64)
        own = near[start - first : stop - first].copy()
        near[start - first : stop - first] = np.nan
        if np.isnan(near).all():
            return None
        places = np.stack([start - 1 - FLANK * width, stop + FLANK * width]) - first
        flanks = np.interp(places, np.arange(len(near)), interpolate_linear(near))
        held = own[~np.isnan(own)]
        edge = flanks[np.abs(flanks[:, 0] - level).argmax(), 0]  # WFDB can store the rail as NaN
        rail = float(np.median(held)) if len(held) else float(edge)
        side = 1 if rail > level else -1
        depths = side * (rail - flanks) / abs(gain)
        if depths[:, 0].min() > APPROACH:
            return None
        return cls(start, stop, rail, side, depths, abs((rail - level) / gain), abs(gain), lead.fs)

    def along(self) -> Array:
        return np.arange(1, self.stop - self.start + 1) / (self.stop - self.start + 1)

    def arch(self, along: Array) -> Array:
        """The two slopes, carried on and rounded off where they meet."""
        rises = (
            np.maximum(self.flanks[:, SLOPE_AT] - self.flanks[:, 0], 0) / FLANK[SLOPE_AT] + FLOOR
        )
        left, right = rises[0] * along, rises[1] * (1 - along)
        line = self.flanks[0, 0] + along * (self.flanks[1, 0] - self.flanks[0, 0])
        heights: Array = np.maximum(left * right / np.hypot(left, right) - line, 0) + FLOOR
        return heights

    def features(self) -> Array:
        size, samples = float(self.arch(np.array(0.5))), self.stop - self.start
        sizes = [size, self.reach + FLOOR, samples, (samples + 1) / self.fs, self.fs]
        features: Array = np.r_[np.arcsinh(self.flanks / size).ravel(), np.log(sizes)]
        return features


class Peaks(SmallNetwork):
    """From a clipped stretch's flanks to quantiles of the log factor on its arch, at `KNOTS`."""

    def __init__(self) -> None:
        super().__init__(FEATURES, HIDDEN, len(QUANTILES) * len(KNOTS))

    def forward(self, fill: Fill, clips: Sequence[Clip]) -> Fill:
        """The fill, which is kept where it reaches further, as when other beats are unclipped."""
        curves = np.stack([fill.lower, fill.values, fill.upper, fill.estimate])
        errors = np.full(len(fill.values), fill.gap.expected_error)
        for clip in clips:
            part = slice(clip.start - fill.gap.start, clip.stop - fill.gap.start)
            scores = self.scores(clip.features()).reshape(len(QUANTILES), -1)
            factors = RAW_FACTORS[:, None] * np.exp(scores @ _hats(clip.along()))
            near, middle, far = np.sort(factors, 0) * clip.arch(clip.along()) * clip.height
            middle = np.maximum(middle, clip.side * (fill.values[part] - clip.rail))
            beyond = np.stack([*[near, middle, np.maximum(far, middle)][:: clip.side], middle])
            curves[:, part], errors[part] = clip.rail + clip.side * beyond, (far - near) / 4
        gap = replace(fill.gap, expected_error=float(errors.mean()), verdict="uncertain")
        return Fill(gap, curves[1], curves[0], curves[2], curves[3])

    def fit(self, clips: Sequence[Clip], truths: Sequence[Array]) -> None:
        """`truths` are the samples before they were clipped."""
        rows = []
        for clip, truth in zip(clips, truths, strict=True):
            at = ((np.arange(len(KNOTS)) + 0.5) / len(KNOTS) * len(truth)).astype(int)
            beyond = clip.side * (truth[at] - clip.rail) / clip.height
            weight = np.sqrt(len(truth) / clip.fs / 0.03)  # errors are summed over samples
            rows.append(
                (_hats(clip.along()[at]), weight * clip.arch(clip.along()[at]), weight * beyond)
            )
        hats, arches, wanted = (
            torch.tensor(np.array(each)).float() for each in zip(*rows, strict=True)
        )
        raw, quantiles = (torch.tensor(each).float()[:, None] for each in (RAW_FACTORS, QUANTILES))

        def loss(scores: Tensor) -> Tensor:
            factors = raw * (scores.unflatten(1, (len(QUANTILES), -1)) @ hats).clamp(max=6).exp()
            short = wanted[:, None] - factors * arches[:, None]
            return 30 * pinball(short, quantiles).mean() / wanted.mean()

        self.fit_scores(np.stack([clip.features() for clip in clips]), loss)


def _hats(along: Array) -> Array:
    """(KNOTS, places): the weights that interpolate between the knots."""
    weights: Array = np.maximum(1 - np.abs(along - KNOTS[:, None]) * (len(KNOTS) - 1), 0)
    return weights

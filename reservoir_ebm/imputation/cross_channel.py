"""Using the leads that survive a gap. Nothing here is trained, so it serves any head.

The surviving leads say where each beat is, and of what kind. Short overlapping pieces of the gap
are matched on them, and the damaged lead is copied from the matches. That fill and the head's own
are then averaged, each by how sure it is at each sample.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Array, Mask, Spans
from reservoir_ebm.core.resampling import average_at
from reservoir_ebm.heads import Completion, Strip
from reservoir_ebm.heads.analogs.copies import read_copies
from reservoir_ebm.heads.analogs.minima import local_minima
from reservoir_ebm.heads.analogs.quantiles import BANDS, band_means
from reservoir_ebm.heads.analogs.ridge import ridge_mixing
from reservoir_ebm.heads.strip import MEASURED
from reservoir_ebm.imputation.lead import Lead

REACH_S = 45.0
MATCH_FS = 120.0
PIECE_S, HOP_S = 0.4, 0.1
BASELINE_S = 1.2  # the width of the average that is taken out before matching
FLANK_S = 0.06  # on each side, to which the fill's level is tied
MATCHES = 32  # for each piece
MATCHED_GUIDES = 2
RIDGE, INFLATION = 1.0, 1.3  # see `ridge_mixing`
SHARPNESS = 1.5  # a match's weight falls as this power of its cost
LINEAR_FIT = 0.9  # the share of a lead that the others must explain to stand in for it
POWER = 2.0  # and a fill's weight as this power of its spread


def guides_of(gaps: Spans, others: Sequence[Lead]) -> Mask:
    """(gaps, others): which other leads vary, and are measured through nearly all of each gap."""
    guides = np.zeros((len(gaps), len(others)), dtype=bool)
    for column, lead in enumerate(others):
        whole = lead.usable_between(*gaps.T) >= 0.9 * np.diff(gaps)[:, 0]
        guides[:, column] = whole & (whole.any() and lead.range > 0)
    return guides


def cross_channel_fill(
    strip: Strip, others: Sequence[Strip], guides: Mask, alone: Sequence[Completion]
) -> list[Completion | None]:
    """Better completions for the strip's gaps, or None where the other leads offer nothing."""
    values = np.stack([each.values for each in (strip, *others)])
    measured = np.stack([each.source == MEASURED for each in (strip, *others)])
    baselines = np.stack([_smooth(row, BASELINE_S * strip.fs) for row in values])
    stride, reach = max(1, round(strip.fs / MATCH_FS)), round(REACH_S * strip.fs)
    results = []
    for (start, stop), chosen, own in zip(strip.gaps.tolist(), guides, alone, strict=True):
        first = max(start - reach, 0)
        first += -(first + strip.offset) % stride if first else 0
        rows, near = np.r_[0, 1 + np.flatnonzero(chosen)], slice(first, stop + reach)
        neighbourhood = _Neighbourhood(
            values[rows, near] - baselines[rows, near],
            baselines[0, near],
            measured[rows, near],
            start - first,
            stop - first,
            strip.fs,
            stride,
        )
        helped = neighbourhood.complete()
        results.append(None if helped is None else _averaged(own, *helped, strip.fs))
    return results


@dataclass(frozen=True)
class _Neighbourhood:
    """One gap's surroundings: `waves` (leads, samples) without baseline, the damaged lead first."""

    waves: Array
    baseline: Array
    measured: Mask
    start: int
    stop: int
    fs: float
    stride: int

    def complete(self) -> tuple[Array, Array] | None:
        """The fill, and the reach of its interval on either side."""
        size, flank = self.waves.shape[1], round(FLANK_S * self.fs)
        half = round(PIECE_S * self.fs / self.stride / 2)
        whole = np.asarray(self.measured.all(0))
        if whole.sum() < 2 * self.fs or size < 4 * half * self.stride:
            return None
        linear, matched = self._linear_part(whole)
        region = np.arange(max(self.start - flank, 0), min(self.stop + flank, size))
        pieces = self._pieces(self.waves[0] - linear, matched, region, half)
        if pieces is None:
            return None
        wave, reach = pieces[0] + linear[region], pieces[1]
        rest = (self.waves[0] + self.baseline)[region] - wave
        sides = [(region < self.start), (region >= self.stop)]
        sides = [side & self.measured[0, region] for side in sides]
        known = [(region[side].mean(), rest[side].mean()) for side in sides if side.any()]
        if not known:
            return None
        inside = (region >= self.start) & (region < self.stop)
        level = np.interp(region[inside], *np.transpose(known))
        return wave[inside] + level, np.hypot(reach[inside], self._drift())

    def _linear_part(self, whole: Mask) -> tuple[Array, NDArray[np.int64]]:
        """The damaged lead as a sum of the others, if it nearly is one; and the leads to match."""
        rows = self.waves[:, whole][:, :: self.stride]
        gram = rows @ rows.T + 1e-9 * np.eye(len(rows))
        weights = np.linalg.solve(gram[1:, 1:] + 1e-5 * np.diag(gram.diagonal()[1:]), gram[1:, 0])
        explained = weights @ gram[1:, 0] / gram[0, 0]
        closeness = gram[1:, 0] ** 2 / gram.diagonal()[1:]
        matched = np.r_[0, 1 + np.argsort(-closeness)[:MATCHED_GUIDES]]
        return (explained > LINEAR_FIT) * weights @ self.waves[1:], matched

    def _pieces(
        self, target: Array, matched: NDArray[np.int64], region: NDArray[np.int64], half: int
    ) -> tuple[Array, Array] | None:
        """The target over the region, and the reach of its interval, from matched pieces."""
        stride, width = self.stride, 2 * half + 1
        steps = self.waves.shape[1] // stride
        coarse, seen = (
            rows[matched, : steps * stride].reshape(len(matched), steps, stride).mean(-1)
            for rows in (self.waves, self.measured)
        )
        count = int(np.ceil(len(region) / (HOP_S * self.fs))) + 1
        centres = np.linspace(region[0], region[-1], count) // stride
        firsts = np.clip(centres - half, 0, steps - width).astype(np.int64)
        taper = np.hanning(width + 2)[1:-1]
        weights = sliding_window_view(seen, width, axis=1)[:, firsts] * taper
        cost = sum(map(_mismatch, coarse, weights, [firsts] * len(matched)), np.float32(1e-6))
        barred = np.convolve(1 - seen.min(0), taper / taper.sum(), "valid") > 0.35
        cost *= (1 + 20 * np.convolve(1 - seen[0], taper / taper.sum(), "valid")).astype(np.float32)
        moves, shares = np.zeros((2, count, MATCHES))
        for piece, first in enumerate(firsts):
            own = barred.copy()
            own[max(first - half, 0) : first + half] = own[[0, -1]] = True
            best = local_minima(cost[piece], own, MATCHES)
            if len(best) < 2:
                return None
            before, at, after = (cost[piece, best + by] for by in (-1, 0, 1))
            nudge = (before - after) / (2 * (before + after - 2 * at) + 1e-12)
            moves[piece, : len(best)] = (best - first + nudge) * stride
            shares[piece, : len(best)] = (at[0] / at) ** SHARPNESS
        shares /= shares.sum(1, keepdims=True)

        places = firsts[:, None] * stride + np.arange(width * stride)
        fine = np.hanning(width * stride + 2)[1:-1]
        features = []
        for lead in matched:
            weight = (self.measured[lead, places] * fine)[:, None]
            apart = _copies(self.waves[lead], places, moves) - self.waves[lead, places][:, None]
            apart -= (apart * weight).sum(-1, keepdims=True) / (
                weight.sum(-1, keepdims=True) + 1e-9
            )
            features.append(apart * np.sqrt(weight))
        regressors, share = (
            torch.from_numpy(x).float() for x in (np.concatenate(features, -1), shares)
        )
        typical = (share * regressors.square().sum(-1)).sum(-1, keepdim=True) + 1e-9
        mixing = ridge_mixing(
            regressors / typical.sqrt()[..., None],
            share,
            torch.tensor(RIDGE),
            torch.tensor(INFLATION),
        )
        contents = torch.from_numpy(_copies(target, places, moves)).float()
        members = mixing @ contents
        bands = band_means(
            members.numpy(), share[..., None].expand_as(members).numpy().copy(), BANDS
        )
        reach = (bands[:, 2] - bands[:, 1]) / 2
        weight = fine**2 / (reach.mean(1, keepdims=True) + 1e-3) + 1e-9
        total, wave, spread = (
            np.bincount(places.ravel(), (weight * each).ravel(), len(target))[region]
            for each in (1.0, bands[:, 0], reach)
        )
        return wave / (total + 1e-30), spread / (total + 1e-30)

    def _drift(self) -> Array:
        """How far the baseline strays from a line, over a gap of this length in this lead."""
        length = self.stop - self.start
        lag = min(max(length // 2, 1), len(self.baseline) // 4)
        coarse = np.arange(lag, len(self.baseline) - lag, 8 * self.stride)
        bend = (
            self.baseline[coarse] - (self.baseline[coarse - lag] + self.baseline[coarse + lag]) / 2
        )
        along = (np.arange(length) + 0.5) / length
        return np.quantile(np.abs(bend), 0.9) * 4 * along * (1 - along)


def _mismatch(signal: Array, weights: Array, firsts: NDArray[np.int64]) -> NDArray[np.float32]:
    """(pieces, shifts): the weighted squared difference, less its mean, to every other stretch."""
    stretches = torch.from_numpy(signal).float().unfold(0, weights.shape[1], 1).contiguous()
    weight = torch.from_numpy(weights).float()
    total = weight.sum(1, keepdim=True) + 1e-6
    own = stretches[firsts]
    own = own - (own * weight).sum(1, keepdim=True) / total
    cost = weight @ stretches.square().T - (weight @ stretches.T).square_() / total
    cost.addmm_(weight * own, stretches.T, alpha=-2).add_((weight * own**2).sum(1, keepdim=True))
    return cost.clamp_(min=0).numpy()


def _copies(signal: Array, places: NDArray[np.int64], moves: Array) -> Array:
    shifts = torch.from_numpy(np.repeat(moves[..., None], 2, -1))
    at = places.astype(np.float64)
    return read_copies(signal, np.zeros(1, np.uint8), at, np.zeros_like(at), shifts)[0].numpy()


def _smooth(values: Array, width: float) -> Array:
    places = np.arange(len(values), dtype=np.float64)
    return average_at(average_at(values, places, width), places, width)


def _averaged(own: Completion, values: Array, reach: Array, fs: float) -> Completion:
    """The two fills, weighted by their precision. Where they disagree, the interval grows."""
    own_reach = (own.below + own.above) / 2
    disagreements = [(_smooth(each, 0.05 * fs) + 1e-3) ** POWER for each in (own_reach, reach)]
    share = disagreements[0] / (disagreements[0] + disagreements[1])
    width = share * reach + (1 - share) * own_reach
    width += 2 * share * (1 - share) * np.abs(values - own.values)
    fill = share * values + (1 - share) * own.values
    return replace(own, values=fill, below=width, above=width, members=None, weights=None)

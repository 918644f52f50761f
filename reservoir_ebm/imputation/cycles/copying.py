"""A lead's waveform at given beat times, pooled from the beats that stand in for them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reservoir_ebm.core.arrays import Array, Array32, Indices, Spans
from reservoir_ebm.core.compiled import kernel
from reservoir_ebm.core.ragged import Ragged
from reservoir_ebm.core.spans import chunks, mask_of, samples_in
from reservoir_ebm.heads.adjustment import Tape, band_means, ridge_mixing
from reservoir_ebm.imputation.cycles.cycles import REACH, Cycles
from reservoir_ebm.imputation.cycles.neighbours import Copies

# Before and after a beat, a neighbour is copied as it is up to this share of the interval, or of a
# second if that is less. The rest is squeezed if the neighbour's own interval is shorter.
RIGID = np.array([0.25, 0.45])
SOURCE_WEIGHTS = np.array([1.0, 0.2, 1e-3], np.float32)  # of measured, filled and bridged samples
RIDGE, INFLATION, LEAST_MISMATCH = 0.4, 1.3, 1e-3  # see `ridge_mixing`
PIECE, PIECES_AT_ONCE = 64, 64  # samples; a batch stays in the processor's cache


@dataclass(frozen=True)
class Canvas:
    """Cross-fades copies of each of the `waves`, (tasks, samples), into its `wanted` samples.

    Those are counted through the waves end to end.
    """

    waves: Array32
    source: NDArray[np.uint8]
    wanted: Spans
    cycles: Cycles
    draws: int

    def rows(self) -> Array32:
        """(2 + draws, tasks, samples): the pooled waves, their half-widths, and the draws."""
        rows = self._sums[1:] / (self._sums[0] + np.float32(1e-30))
        np.copyto(rows[0], self.waves.ravel(), where=~mask_of(self.wanted, self.waves.size))
        by_task: Array32 = rows.reshape(-1, *self.waves.shape)
        return by_task

    def add(self, found: Copies, uniforms: Array) -> None:
        """`uniforms` (targets, draws), from 0 to 1, say which neighbour each draw takes."""
        shares, mismatch = torch.from_numpy(found.weights).float(), torch.from_numpy(found.mismatch)
        typical = (shares * mismatch.square().sum(-1)).sum(-1)[:, None, None] + LEAST_MISMATCH
        mixing = ridge_mixing(
            mismatch / typical.sqrt(), shares, torch.tensor(RIDGE), torch.tensor(INFLATION)
        )
        drawn = (uniforms[..., None] > found.weights.cumsum(1)[:, None, :-1]).sum(-1)
        pieces = self._pieces(found)
        for batch in chunks(len(pieces), size=PIECES_AT_ONCE):
            row, side, first, last = pieces[batch].T
            copies, valid, fade = self._copies(found, row, side, first[:, None] + np.arange(PIECE))
            weights = valid * shares[row, :, None] + 1e-30
            weights /= weights.sum(1, keepdim=True)
            pooled = (weights * copies).sum(1, keepdim=True)
            members = (mixing[row] @ copies.where(valid > SOURCE_WEIGHTS[-1], pooled)).numpy()
            middle, low, high = band_means(members, weights.numpy()).swapaxes(0, 1)
            chosen = members[np.arange(len(row)), drawn[row].T]
            curves = np.array([np.ones_like(middle), middle, (high - low) / 2, *chosen])
            _add(curves, fade.astype(np.float32), first.copy(), last - first, self._sums)

    @cached_property
    def _tape(self) -> Tape:
        return Tape(self.waves, self.source, SOURCE_WEIGHTS)

    @cached_property
    def _sums(self) -> Array32:
        return np.zeros((3 + self.draws, self.waves.size), np.float32)

    def _pieces(self, found: Copies) -> Indices:
        """(pieces, 4): the target's row, its side, and the first and last of the wanted samples."""
        targets, origins = found.targets, found.tasks.repeat(2) * self.waves.shape[1]
        (starts, stops), beats = self.cycles.spans[targets].T, np.ceil(self.cycles.times[targets])
        lows, highs = (
            np.array([[starts, beats], [beats, stops]], np.int64).mT.reshape(2, -1) + origins
        )
        wanted = self.wanted
        lows = np.maximum(
            lows, wanted[:, 0].take(wanted[:, 1].searchsorted(lows, "right"), mode="clip")
        )
        counts = np.maximum(-((lows - highs) // PIECE), 0)
        half = np.arange(len(lows)).repeat(counts)
        first = lows[half] + PIECE * Ragged(counts).places
        last = np.minimum(first + PIECE, highs[half])
        return np.array([half // 2, half % 2, first, last]).T[samples_in(wanted, first, last) > 0]

    def _copies(
        self, found: Copies, row: Indices, side: Indices, places: Indices
    ) -> tuple[Tensor, Tensor, Array]:
        """Neighbours' samples and weights, (pieces, neighbours, places); and each place's fade."""
        cycles, side, targets = self.cycles, side[:, None], found.targets[row, None]
        tasks = found.tasks[row]
        places = places - tasks[:, None] * self.waves.shape[1]
        interval, outward = cycles.intervals[targets, side], 2 * side - 1
        distance = np.abs(places - cycles.times[targets])
        rigid, reach = RIGID[side] * np.minimum(interval, cycles.fs), REACH[side] * interval
        shorter = np.maximum(interval - cycles.intervals[found.index[row], side], 0)
        shifts = found.shifts[row]
        shifts = np.stack([shifts, shifts - outward * REACH[side] * shorter], -1)
        along = np.clip((distance - rigid) / (reach - rigid), 0, 1)
        held = places - outward * np.maximum(distance - reach, 0)  # beyond the first or last beat
        copies, sources = self._tape.read(held, along, torch.from_numpy(shifts), tasks)
        fade = np.clip((reach - distance) / ((REACH.sum() - 1) * interval), 1e-4, 1)
        return copies, sources, fade


@kernel
def _add(curves: Array32, fade: Array32, firsts: Indices, lengths: Indices, sums: Array32) -> None:
    for row in range(len(curves)):
        for piece in range(len(firsts)):
            totals, curve, share = sums[row, firsts[piece] :], curves[row, piece], fade[piece]
            for at in range(lengths[piece]):
                totals[at] += curve[at] * share[at]

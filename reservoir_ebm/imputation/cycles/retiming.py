"""Copied beats, moved to the times of other draws."""

import numpy as np

from reservoir_ebm.core.arrays import Array, Array32, Indices
from reservoir_ebm.core.compiled import kernel
from reservoir_ebm.imputation.cycles.cycles import REACH

BEFORE, AFTER = REACH.tolist()


def retime(
    waves: Array32, beats: Array, span: Array, drawn: Array, start: int, rows: Array32
) -> None:
    """Write a span into `rows`, which begin at sample `start`, each with the beats of one draw.

    `waves`, one for each row or one for all, have their beats at `beats`. `drawn` has a row of
    times for each, in any order and with NaN.
    """
    times = np.sort(np.c_[np.broadcast_to(span, (len(drawn), 2)), drawn])
    _warp(waves, beats, times, beats.searchsorted(times), np.isfinite(times).sum(1), start, rows)


@kernel
def _warp(
    waves: Array32,
    beats: Array,
    times: Array,
    later: Indices,
    counts: Indices,
    start: int,
    rows: Array32,
) -> None:
    """Cross-fade, in each interval of `times`, from the cycle nearest its start to its end's."""
    for row in range(len(rows)):
        wave = waves[row % len(waves)]
        for beat in range(counts[row] - 1):
            left, right = times[row, beat], times[row, beat + 1]
            fade_in, fade_out = right - BEFORE * (right - left), left + AFTER * (right - left)
            for side in range(2):
                time, near = times[row, beat + side], min(later[row, beat + side], len(beats) - 1)
                near -= near > 0 and time - beats[near - 1] < beats[near] - time
                is_end = beat + side == 0 or beat + side == counts[row] - 1
                shift = 0.0 if is_end else beats[near] - time
                low = beats[near] - BEFORE * (beats[near] - beats[near - 1]) if near else 0.0
                high = len(wave) - 2.0
                if near + 1 < len(beats):
                    high = min(beats[near] + AFTER * (beats[near + 1] - beats[near]), high)
                first = max(int(fade_in if side else left) + 1, start)
                last = min(int(right if side else fade_out) + 1, start + rows.shape[1])
                for at in range(first, last):
                    place, own = min(max(at + shift, low), high), np.uint64(at - start)
                    below = int(place)
                    before, after = wave[np.uint64(below)], wave[np.uint64(below + 1)]
                    value = before + (place - below) * (after - before)
                    share = min((at - fade_in) / (fade_out - fade_in), 1.0) if side else 1.0
                    rows[row, own] += share * (value - rows[row, own])

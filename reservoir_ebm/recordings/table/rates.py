"""Tables in which the ECG is on only some rows, between those of other channels or of events."""

import numpy as np

from reservoir_ebm.core.arrays import Mask, Signal, Spans
from reservoir_ebm.core.spans import CHUNK, mask_of, spans_of
from reservoir_ebm.recordings.clock.grid import SampleGrid

MIN_TURNS = 20
EVEN = 0.9  # share of the lead's runs, and of the blanks between them, that have the usual length


def own_rows(leads: list[Signal], others: list[Signal], timestamps: Signal | None) -> Mask | None:
    """The rows of the leads, or None if every row is one, with a sample or with a gap."""
    held: Mask = np.logical_or.reduce([~np.isnan(values) for values in leads])
    if held.all():
        return None
    if _take_turns(held, others):
        return held
    if timestamps is None or not len(extra := _squeezed_in(held, timestamps)):
        return None
    return ~mask_of(extra, len(held))


def _take_turns(held: Mask, others: list[Signal]) -> bool:
    runs = spans_of(held[:CHUNK])
    if len(runs) < MIN_TURNS:
        return False
    lengths, blanks = runs[:, 1] - runs[:, 0], runs[1:, 0] - runs[:-1, 1]
    if any(np.mean(np.abs(each - np.median(each)) <= 1) < EVEN for each in (lengths, blanks)):
        return False
    on_blanks = max((np.mean(~np.isnan(values[runs[:-1, 1]])) for values in others), default=0)
    return bool(np.median(lengths) == 1 or (on_blanks > EVEN and _only_there(others, held)))


def _squeezed_in(held: Mask, timestamps: Signal) -> Spans:
    """The runs of other rows, such as events, that even stamps leave no time for."""
    moves = np.diff(timestamps[:CHUNK][held[:CHUNK]])
    blanks = spans_of(~held)
    blanks = blanks[(blanks[:, 0] > 0) & (blanks[:, 1] < len(held))]
    if (
        not len(moves)
        or not np.mean(np.abs(moves - (period := np.median(moves))) < period / 4) > EVEN
    ):
        return blanks[:0]
    return blanks[timestamps[blanks[:, 1]] - timestamps[blanks[:, 0] - 1] < 1.5 * period]


def _only_there(others: list[Signal], held: Mask) -> bool:
    """True if some channel keeps off the leads' rows. Else the blanks may be lost packets."""
    return any(np.mean(~np.isnan(values[:CHUNK][held[:CHUNK]])) < 0.5 for values in others)


def at_own_rate(values: Signal, times: Signal, own: Mask, grid: SampleGrid) -> tuple[Signal, int]:
    """Another channel's values by their time, and how many it has to each sample of the lead.

    `grid` places the `own` rows. `times` is in samples of the lead. Values beyond the lead's first
    and last sample are dropped.
    """
    rows, lead_rows = np.flatnonzero(~np.isnan(values) & ~np.isnan(times)), np.flatnonzero(own)
    step = np.median(np.diff(times[rows[:CHUNK]])) if len(rows) > 1 else 1.0
    count = max(int(np.ceil(1 / step - 0.05)), 1) if step > 0 else 1
    above = np.maximum(np.searchsorted(lead_rows, rows, "right") - 1, 0)
    later = np.rint((times[rows] - times[lead_rows[above]]) * count)
    slots = grid.samples_of(above) * count + np.nan_to_num(later).astype(np.int64)
    placed = np.full((len(lead_rows) + grid.lost.sum()) * count, np.nan)
    inside = (slots >= 0) & (slots < len(placed))
    placed[slots[inside]] = values[rows[inside]]
    return placed, count

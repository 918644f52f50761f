"""Rows that are not what a row should be: the next sample, once, of every channel."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Indices, Mask, Signal
from reservoir_ebm.core.spans import spans_of
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.leads import steps
from reservoir_ebm.recordings.limits import extremes
from reservoir_ebm.recordings.table.cells import Cells, Table
from reservoir_ebm.recordings.table.headings import says_channel
from reservoir_ebm.recordings.table.time import TimeColumn
from reservoir_ebm.signals.kinds import says_ecg

HEAD = 5000  # rows that show how a table is built
MAX_PACKET = 128  # rows
MAX_LABELS = 64
MAX_TOTALS = 5  # rows below the last stamp
NEXT = 50  # rows that show what the samples near a row are like


def sample_rows(path: Path, columns: list[Cells], times: list[TimeColumn]) -> Mask:
    """Which rows are samples, and not empty lines, remarks or a footer."""
    numbered = np.zeros(len(columns[0].values), dtype=bool)
    columns = [c for c in columns if not any(t.cells is c and t.is_text for t in times)]
    for cells in columns:
        numbered |= ~np.isnan(cells.values)
    if times and (stamped := ~np.isnan(times[0].cells.values)).sum() > numbered.sum() / 2:
        rows = numbered | stamped
        for time in times:  # a word below the last stamp heads a row of totals
            worded = time.cells.word_rows[time.cells.real_words()]
            last = len(rows) - 1 - np.isnan(time.cells.values[::-1]).argmin()
            below = worded[worded > last]
            if numbered[below].sum() <= MAX_TOTALS:
                rows[below] = False
        return _without_counts(rows, columns, unstamped=not stamped[rows.argmax()])
    held = numbered.copy()
    for cells in columns:
        no_value = np.flatnonzero(~cells.real_words())
        ruled = cells.words.gather(no_value).str.starts_with("--").to_numpy()
        held[cells.word_rows[no_value[~ruled]]] = True
    if not held.any():
        raise InputError(f"{path} holds no samples.")
    runs = spans_of(held)
    if len(runs) > 2 and np.mean(runs[:, 1] - runs[:, 0] == 1) > 0.9:
        raise InputError(
            f"{path} is double-spaced. With no time column, each blank line would be a missing "
            "sample. Remove the blank lines."
        )
    held[runs[0, 0] : runs[-1, 1]] = True
    return _without_counts(held, columns, unstamped=False)


def _without_counts(rows: Mask, columns: list[Cells], *, unstamped: bool) -> Mask:
    """Drop a first row that holds each column's count or rate, which some programs put there."""
    top, below = int(rows.argmax()), np.count_nonzero(rows) - 1
    firsts = [cells.values[top] for cells in columns if cells.count]
    odd_one = unstamped or (len(firsts) > 1 and len(set(firsts)) == 1)
    for cells in columns:
        first, (low, high) = cells.values[top], extremes(cells.values[top + 1 :][:NEXT])
        counts = (
            abs(first - below) <= 1
            and below > NEXT
            and not 2 * low - high <= first <= 2 * high - low
        )
        if counts or (odd_one and first % 1 == 0 and first > 10 * max(-low, high)):
            rows[top] = False
    return rows


def repeated_headers(table: Table, timestamps: Signal | None) -> Indices:
    """The rows that begin as a line above the table does. Refuses a second recording."""
    first, above = table.columns[0], map(table.layout.split, table.layout.above)
    keys = {row[0] for row in above if row and re.search(r"[^\W\d]{2}", row[0])}
    found = first.words.is_in(keys).to_numpy()
    rows: Indices = first.word_rows[found]
    for row in rows[:MAX_LABELS].tolist():
        if timestamps is None:
            is_new = first.words.filter(found).n_unique() > 1  # settings, and not only headings
        else:
            is_new = extremes(timestamps[row:][:NEXT])[0] < extremes(timestamps[:row][-NEXT:])[0]
        if is_new and all(np.isfinite(part).any() for part in np.split(first.values, [row])):
            raise table.refusal(
                row,
                "a second block begins here, with its own time. Save each as a file of its own.",
            )
    return rows


def refuse_stacked(path: Path, columns: list[Cells]) -> None:
    """Refuse a table whose channels take turns in one column, which would read as one signal."""
    for cells in columns:
        labels = (
            cells.words[:HEAD].to_numpy() if len(cells.words) > cells.count else cells.values[:HEAD]
        )
        distinct, counts = np.unique(labels, return_counts=True)
        if not 1 < len(distinct) <= MAX_LABELS or np.mean(labels[1:] != labels[:-1]) < 0.02:
            continue
        every_row = max(len(cells.words), cells.count) > 0.9 * len(cells.values)
        of_leads = counts[[says_ecg(str(label)) for label in distinct]].sum() / len(labels)
        named = says_channel(cells.name) and _take_turns(labels)
        if every_row and (of_leads > 0.2 or named):
            raise InputError(
                f"{path}: by the column {cells.name!r}, its rows take turns among several "
                "channels. Give each channel its own column, or keep only the rows of one."
            )


def _take_turns(labels: NDArray[np.generic]) -> bool:
    """Words may be in any order. Numbers could be a coarse signal, unless they recur evenly."""
    if labels.dtype.kind != "f":
        return True
    return 0 < len(np.unique(np.diff(np.flatnonzero(labels == labels[0])))) <= 4


def refuse_packets(path: Path, columns: list[Signal]) -> None:
    """Refuse columns that are one signal, each row going on where the last one ended."""
    if len(columns) < 4:
        return
    first, last = columns[0][:HEAD], columns[-1][:HEAD]
    across, down = np.abs(first[1:] - last[:-1]), np.abs(np.diff(first))
    known = np.isfinite(across + down)
    if known.sum() > 50 and across[known].sum() < 0.5 * down[known].sum():
        raise InputError(
            f"{path}: each row holds {len(columns)} samples of one signal, not one of each of "
            f"{len(columns)} leads. Put each sample on its own row."
        )


def copies(timestamps: Signal, columns: list[Cells]) -> Indices:
    """The rows that were sent twice, in time and values, if those are all that hold time back."""
    none = np.empty(0, dtype=np.intp)
    if np.all(timestamps[1:] > timestamps[:-1]) or not len(usual := steps(timestamps)):
        return none
    reached = np.fmax.accumulate(np.nan_to_num(timestamps, nan=-np.inf))
    late = np.flatnonzero(timestamps[1:] <= reached[:-1]) + 1
    if not 0 < len(late) < len(timestamps) / 4:
        return none
    first = np.searchsorted(reached, timestamps[late])
    pairs = [timestamps, *(cells.values for cells in columns)]
    if (late - first).max() > MAX_PACKET or not all(
        np.array_equal(values[late], values[first], equal_nan=True) for values in pairs
    ):
        return none
    # Rounding or jitter can give two samples one stamp, and chance can give them one value.
    period = float(np.median(usual))
    after = timestamps[np.minimum(late + 1, len(timestamps) - 1)] - timestamps[late]
    is_tick = period > 0 and abs(np.log10(period) - round(np.log10(period))) < 1e-4
    by_chance = (late - first).max() == 1 and (is_tick or after.max() > 1.5 * period)
    return none if by_chance else late


def first_out_of_order(timestamps: Signal) -> int | None:
    """The first row that is earlier than the one above, if the stamps are even once sorted."""
    if not (back := timestamps[1:] < timestamps[:-1]).any():
        return None
    moves = steps(np.sort(timestamps[max(back.argmax() - HEAD, 0) :][: 2 * HEAD]))
    return int(back.argmax()) + 1 if moves.min() > 0.9 * np.median(moves) else None

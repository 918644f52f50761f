"""Rows that are not what a row should be: the next sample, once, of every channel."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Signal
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.clock.placing import is_last_digit
from reservoir_ebm.recordings.leads import steps
from reservoir_ebm.recordings.table.cells import Cells
from reservoir_ebm.recordings.table.headings import says_channel
from reservoir_ebm.signals.kinds import says_ecg

HEAD = 5000  # rows that show how a table is built
MAX_PACKET = 128  # rows
MAX_LABELS = 64


def refuse_stacked(path: Path, columns: list[Cells]) -> None:
    """Refuse a table whose channels take turns in one column, which would read as one signal."""
    for cells in columns:
        labels = cells.words[:HEAD] if len(cells.words) > cells.count else cells.numbers[:HEAD]
        distinct, counts = np.unique(labels, return_counts=True)
        if not 1 < len(distinct) <= MAX_LABELS or np.mean(labels[1:] != labels[:-1]) < 0.02:
            continue
        every_row = max(len(cells.words), cells.count) > 0.9 * len(cells.numbers)
        of_leads = counts[[says_ecg(str(label)) for label in distinct]].sum() / len(labels)
        named = says_channel(cells.name) and _take_turns(labels)
        if every_row and (of_leads > 0.2 or named):
            raise InputError(
                f"{path}: by the column {cells.name!r}, its rows take turns among several "
                "channels. Give each channel its own column, or keep only the rows of one."
            )


def _take_turns(labels: NDArray) -> bool:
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


def copies(timestamps: Signal, columns: list[Cells]) -> NDArray[np.intp]:
    """The rows that were sent twice, in time and values, if those are all that hold time back."""
    none = np.empty(0, dtype=np.intp)
    if np.all(timestamps[1:] > timestamps[:-1]) or not len(usual := steps(timestamps)):
        return none
    reached = np.fmax.accumulate(np.nan_to_num(timestamps, nan=-np.inf))
    late = np.flatnonzero(timestamps[1:] <= reached[:-1]) + 1
    if not 0 < len(late) < len(timestamps) / 4:
        return none
    first = np.searchsorted(reached, timestamps[late])
    pairs = [timestamps, *(cells.numbers for cells in columns)]
    if (late - first).max() > MAX_PACKET or not all(
        np.array_equal(values[late], values[first], equal_nan=True) for values in pairs
    ):
        return none
    # Rounding or jitter can give two samples one stamp, and chance can give them one value.
    period = float(np.median(usual))
    after = timestamps[np.minimum(late + 1, len(timestamps) - 1)] - timestamps[late]
    by_chance = (late - first).max() == 1 and (is_last_digit(period) or after.max() > 1.5 * period)
    return none if by_chance else late


def first_out_of_order(timestamps: Signal) -> int | None:
    """The first row that is earlier than the one above, if the stamps are even once sorted."""
    if not (back := timestamps[1:] < timestamps[:-1]).any():
        return None
    moves = steps(np.sort(timestamps))
    return int(back.argmax()) + 1 if moves.min() > 0.9 * np.median(moves) else None

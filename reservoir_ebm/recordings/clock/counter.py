"""A device's count of its samples or packets, which shows what was lost whatever the time says."""

from dataclasses import dataclass

import numpy as np

from reservoir_ebm.core.arrays import Signal
from reservoir_ebm.core.spans import CHUNK, as_spans
from reservoir_ebm.recordings.clock.continuity import breaks_at
from reservoir_ebm.recordings.clock.grid import Rows
from reservoir_ebm.recordings.clock.line import Line
from reservoir_ebm.recordings.leads import is_counter, steps
from reservoir_ebm.recordings.limits import extremes

MAX_PACKET = 256  # rows
EVEN = 0.8  # share of packets that have the usual length
RESTART = 0.25  # of a turn: a longer skip to the lowest count is a new start, of unknown length


@dataclass(frozen=True)
class Counter:
    """At least `lost[k]` samples are missing just before row `before[k]`.

    It wraps round every `turn` samples, if that is not 0, so whole turns may be lost unseen.
    """

    name: str
    turn: int
    before: Rows
    lost: Rows

    def losses(self, rows: Rows, line: Line, signal: Signal | None) -> tuple[Rows, Rows, Rows]:
        """The rows before which samples are lost, how many, and the jumps that are the clock's.

        `line` has what the stamps of these `rows` show beyond the counter's own skips.
        """
        lost, corrections = dict(zip(self.before.tolist(), self.lost.tolist(), strict=True)), []
        for at, size in zip(line.at.tolist(), line.lost.tolist(), strict=True):
            row = int(rows[at + 1])
            slack = 2 + 4 * line.delay + row - rows[at] - 1
            skip = self.before[np.searchsorted(self.before, row - slack) :][:1]
            skips = bool(len(skip)) and skip[0] <= row + slack
            turns = round(size / self.turn) * self.turn if self.turn else 0
            row = int(skip[0]) if skips else row
            whole_turns = turns > 0 and abs(size - turns) <= slack and (not skips or lost[row] > 0)
            if whole_turns or skips or (signal is not None and breaks_at(signal, row)):
                lost[row] = lost.get(row, 0) + (turns if whole_turns else size)
            else:
                corrections.append(at)
        before, counts = as_spans(sorted(lost.items())).T
        return before, counts, np.array(corrections, np.int64)


def read_counter(name: str, values: Signal, *, is_named: bool) -> Counter | None:
    """None unless the values go up by one with each row.

    A column that is named as a counter may go up by any one stride, with each packet of rows.
    """
    moves = steps(values)
    stride = float(np.median(moves[moves != 0])) if is_named and moves.any() else 1.0
    if stride < 1 or stride % 1 or not is_counter(values[:CHUNK] / stride):
        return None
    inner = values[1:-1]  # nothing would show a count at either end for garbled
    rows = 2 + np.flatnonzero(np.isfinite(inner[1:]) & (inner[1:] != inner[:-1])).astype(np.int32)
    if not len(lengths := np.diff(rows[:CHUNK])):
        return None
    packet = int(np.median(lengths))
    if np.mean(lengths == packet) < EVEN or packet > (MAX_PACKET if is_named else 1):
        return None
    moves = np.diff(values[rows])
    low, high = extremes(inner)
    turn = 0.0
    if np.any(back := moves < 0):
        turn = high - low + stride if stride == 1 else 2 ** np.ceil(np.log2(high - low))
        if np.mean(moves[back] + turn == stride) < 0.5:
            return None  # it counts from some event, and not round and round
        moves[back] += turn
    odd = np.flatnonzero((moves != stride) | (np.diff(rows) != packet))
    lost = np.rint(moves[odd] / stride * packet) - (rows[odd + 1] - rows[odd])
    restarts = back[odd] & (values[rows[odd + 1]] == low) & (moves[odd] > RESTART * turn)
    turn = round(turn / stride * packet)
    # One garbled count makes two skips, which add up to a whole turn.
    garbled = (np.diff(odd) == 1) & (lost[1:] + lost[:-1] == turn)
    real = (lost > 0) & ~np.append(garbled, False) & ~np.append(False, garbled) if len(odd) else odd
    lost[restarts] = 0
    return Counter(name, int(turn), rows[odd + 1][real], lost[real].astype(np.int64))

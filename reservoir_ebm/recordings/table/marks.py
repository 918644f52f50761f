"""The columns that we write beside a lead: what each sample is, and its interval."""

from itertools import pairwise

import numpy as np

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.recordings.clock.grid import Rows, SampleGrid
from reservoir_ebm.recordings.contents import FILL_STATUSES, SUSPECT_STATUSES, Mark
from reservoir_ebm.recordings.table.cells import MEASURED_WORD, Cells, Table, to_numbers
from reservoir_ebm.recordings.table.headings import split_heading
from reservoir_ebm.signals.kind import KindName
from reservoir_ebm.signals.kinds import kinds_named
from reservoir_ebm.signals.words import words

COMPANIONS = ("fill", "lower", "upper")
KIND = "kind"  # a further one, whose first cell gives a kind that the lead's name does not
_STATUSES = {*FILL_STATUSES, *SUSPECT_STATUSES, MEASURED_WORD, "left_open"}


def find_companions(
    headings: list[str], columns: list[tuple[str, ...]]
) -> dict[int, dict[str, int]]:
    """For the position of each lead that we wrote, the positions of its companions by kind.

    They are known by their cells and their place, so that renaming columns loses no mark.
    """
    plain = [words(heading) for heading in headings]
    plain += [""] * (len(columns) - len(plain))
    found: dict[int, dict[str, int]] = {}
    for n, (heading, column) in enumerate(zip(plain, columns, strict=False)):
        cells = {*map(str.casefold, column)} - {""}
        renamed = MEASURED_WORD in cells and cells <= _STATUSES
        if not (renamed or (heading.endswith("fill") and cells & _STATUSES)):
            continue
        stem = heading.removesuffix("fill").strip()
        named = [words(split_heading(other)[0]) == stem for other in headings]
        owner = _nearest(n - 1, [is_so and at != n for at, is_so in enumerate(named)])
        places = {
            kind: _nearest(n + offset, [other == f"{stem} {kind}" for other in plain])
            for offset, kind in enumerate((*COMPANIONS, KIND))
        }
        beside = {kind: at for kind, at in places.items() if at is not None} | {"fill": n}
        found[n - 1 if owner is None else owner] = beside
    return found


def _nearest(position: int, wanted: list[bool]) -> int | None:
    return min(np.flatnonzero(wanted).tolist(), key=lambda at: abs(at - position), default=None)


def read_marks(table: Table, companions: dict[str, Cells], grid: SampleGrid) -> list[Mark]:
    """The marks, from columns that were read as words and with no word for a measured sample."""
    column = companions["fill"]
    rows, statuses = column.word_rows, column.words.str.to_lowercase()
    samples = grid.samples_of(rows)
    changes = (np.diff(samples, prepend=-2) != 1) | statuses.ne_missing(statuses.shift()).to_numpy()
    firsts = np.flatnonzero(changes).tolist()
    marks, bounds = [], [_numbers(companions.get(kind), rows) for kind in COMPANIONS[1:]]
    for first, end in pairwise([*firsts, len(rows)]):
        if (status := statuses[first]) not in _STATUSES:
            problem = f"{status[:40]!r} in {column.heading!r} is no mark of ours. Correct it."
            raise table.refusal(rows[first], problem)
        if status in FILL_STATUSES + SUSPECT_STATUSES:
            lower, upper = (bound[first:end] for bound in bounds)
            marks.append(
                Mark(int(samples[first]), int(samples[end - 1]) + 1, status, None, lower, upper)
            )
    return marks


def read_kind(companions: dict[str, Cells]) -> KindName | None:
    said = companions[KIND].words[:1].to_list() if KIND in companions else []
    return kinds_named(said, 1)[0].name if said else None


def _numbers(cells: Cells | None, rows: Rows) -> Array:
    numbers = np.full(len(rows), np.nan)
    if cells:
        _, here, there = np.intersect1d(rows, cells.word_rows, True, return_indices=True)
        numbers[here] = to_numbers(cells.words)[there]
    return numbers

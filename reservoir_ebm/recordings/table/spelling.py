"""Numbers that are spelled so that they would be misread."""

import re

import numpy as np

from reservoir_ebm.recordings.limits import extremes
from reservoir_ebm.recordings.table.cells import Cells, Table

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:[.,]\d{3})+")


def check_spelling(table: Table, cells: Cells) -> None:
    """Refuse numbers that would be misread, or taken for missing samples and painted over."""
    odd = cells.words.str.contains(r"\d")
    if len(odd) and cells.words.filter(odd).n_unique() > max(5, len(table.lines) / 10_000):
        first = odd.arg_true()[0]
        raise table.refusal(
            cells.word_rows[first],
            f"{cells.words[first][:40]!r} in the column {cells.name!r} is not a plain number, nor "
            "are many more. Save the column as numbers, with no units, brackets or thousands "
            "separators and the minus sign in front, or dates as 2024-03-09 10:00:00.004.",
        )
    columns = table.layout.columns
    sample = columns[cells.position] if cells.position < len(columns) else ()
    marked = re.findall(r"(?m)^.*\d[.,]\d.*", text := "\n".join(sample))
    bare = re.findall(r"(?m)^[-+]?\d{2,3}$", text)
    if marked and len(bare) > len(sample) / 20 and all(map(_GROUPED.fullmatch, marked)):
        line = len(table.layout.above) + 1 + sample.index(marked[0])
        row, cell = table.lines[:-1].searchsorted(line), marked[0]
    elif bare and not marked and len(late := _could_be_thousands(cells.values)):
        row, cell = late[0], f"{cells.values[late[0]]:.3f}"
    else:
        return
    raise table.refusal(
        row,
        f"{cell!r} in the column {cells.name!r} could hold a decimal mark or a thousands "
        "separator. Save the numbers with no thousands separators.",
    )


def _could_be_thousands(numbers: np.ndarray) -> np.ndarray:
    """The rows of a few small fractions in a column of whole numbers that stop short of 1,000."""
    if not 500 < np.abs(extremes(numbers)).max() < 1000:
        return np.empty(0, int)
    rows = np.flatnonzero(numbers > np.floor(numbers))
    sizes = np.abs(numbers[rows])
    return rows if np.all((sizes > 1) & (sizes < 100)) else rows[:0]

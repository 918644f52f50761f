import numpy as np
import pytest

from reservoir_ebm.recordings.table import printing
from reservoir_ebm.recordings.table.printing import lines, numbers, times

STEPS = np.arange(3000)


@pytest.mark.parametrize(
    "values",
    [
        (STEPS / 360).round(7),
        STEPS / 360,
        STEPS / 20_000,
        STEPS / 250 - 1,
        (1.7e9 + STEPS / 250).round(3),
        (99_999_999.5 + STEPS / 250).round(7),
        1e14 + STEPS,
        1e17 + 1e3 * STEPS,
        np.array([-0.0, 0.5]),
        np.array([0.5, np.inf]),
    ],
)
def test_times_are_spelled_as_python_spells_them(values):
    assert times(values).tolist() == [repr(value).encode() for value in values.tolist()]


def test_numbers_are_short_and_a_missing_one_is_empty():
    values = np.array([1.0, np.nan, 0.1 + 0.2, 1e-7, 1.0])
    assert numbers(values).tolist() == [b"1", b"", b"0.30000000000000004", b"1e-07", b"1"]


def test_lines_hold_cells_of_any_length_across_blocks(monkeypatch):
    monkeypatch.setattr(printing, "BLOCK_BYTES", 40)
    columns = [np.array([b"1", b"", b"333"]), [b"", "é".encode() * 12, b"x"], [b""] * 3]
    assert b"".join(lines(columns, "\t")).decode() == f"1\t\t\n\t{'é' * 12}\t\n333\tx\t\n"

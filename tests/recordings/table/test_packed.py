import numpy as np
import pytest

from reservoir_ebm.recordings.table.packed import BLOCK_ROWS, PackedTimes


@pytest.mark.parametrize(
    "rows", [slice(None), slice(5, 5), slice(BLOCK_ROWS - 1, 2 * BLOCK_ROWS), slice(-3, 10**9)]
)
def test_packed_times_come_back_bit_for_bit(rows):
    times = np.arange(2 * BLOCK_ROWS + 7) / 360 - 100
    times[[3, BLOCK_ROWS]] = np.nan
    assert PackedTimes(times)[rows].tobytes() == times[rows].tobytes()
    np.testing.assert_array_equal(list(PackedTimes(times)), times)

import numpy as np

from reservoir_ebm.core.ragged import Ragged, padded_batches


def test_rows_are_kept_apart():
    rows, values = Ragged(np.array([2, 1, 3])), np.array([1.0, 3, 7, 0, 3, 6])
    assert rows.means(values).tolist() == [2, 7, 3]
    assert rows.places.tolist() == [0, 1, 0, 0, 1, 2]
    assert rows.neighbours.tolist() == [[0, 0, 2, 3, 3, 4], [1, 1, 2, 4, 5, 5]]
    assert [each.tolist() for each in rows.split(values)] == [[1, 3], [7], [0, 3, 6]]


def test_batches_hold_each_row_once_and_little_more_than_asked():
    lengths = np.random.default_rng(0).integers(1, 150, 40)
    sets = list(padded_batches(lengths, 100))
    assert sorted(np.concatenate(sets)) == list(range(40))
    assert all(len(rows) == 1 or len(rows) * lengths[rows].max() <= 100 for rows in sets)

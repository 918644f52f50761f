import numpy as np
import pandas as pd
from scipy.ndimage import uniform_filter1d

from reservoir_ebm.core.ragged import Ragged
from reservoir_ebm.core.running import average_at, box_means, running_median


def test_the_running_median_agrees_with_pandas():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((60, 2)) < 0.5, np.nan, rng.random((60, 2)))
    wanted = pd.DataFrame(values).rolling(7, center=True, min_periods=1).median()
    np.testing.assert_allclose(running_median(values, 3), wanted)


def test_the_running_median_takes_ties_and_a_window_wider_than_the_values():
    values = np.random.default_rng(0).integers(3, size=9).astype(float)
    for around in (1, 4, 20):
        wanted = pd.Series(values).rolling(2 * around + 1, center=True, min_periods=1).median()
        np.testing.assert_array_equal(running_median(values, around), wanted)


def test_box_means_keep_rows_apart():
    rows, values = Ragged(np.array([1, 7, 3])), np.random.default_rng(0).random((2, 11), "f")
    wanted = [uniform_filter1d(row, 5, mode="nearest") for row in rows.split(values)]
    np.testing.assert_allclose(box_means(values, 2, rows), np.hstack(wanted), rtol=1e-5)


def test_averages_weigh_parts_of_samples_and_stop_at_the_ends():
    means = average_at(np.array([0, 4, 8, 0]), np.array([-5, 1, 1.5, 3]), 2)
    np.testing.assert_allclose(means, [4 / 3, 4, 6, 8 / 3])

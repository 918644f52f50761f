import numpy as np
from scipy.signal import find_peaks

from reservoir_ebm.evaluation.baselines import _lowest_dips, ar2, linear, template


def test_the_line_joins_the_ends_and_is_level_at_an_edge():
    filled = linear(np.array([np.nan, 1, np.nan, np.nan, 4, np.nan]), 100)
    np.testing.assert_array_equal(filled, [1, 1, 2, 3, 4, 4])


def test_ar2_carries_on_a_sine(hide):
    sine = np.sin(2 * np.pi * np.arange(1024) / 32)
    np.testing.assert_allclose(ar2(hide(sine, (500, 508)), 100), sine, atol=0.1)


def test_the_template_restores_a_periodic_signal(heartbeat, hide):
    periodic = np.tile(heartbeat[200:500], 40)
    np.testing.assert_allclose(template(hide(periodic, (5000, 5400)), 360), periodic, atol=1e-9)


def test_the_templates_matches_are_the_peaks_that_scipy_picks():
    rng = np.random.default_rng(0)
    for size in (2, 40, 3000):
        cost = np.where(rng.random(size) < 0.2, np.inf, rng.normal(size=size).cumsum())
        dips = find_peaks(-cost, distance=20)[0]
        np.testing.assert_array_equal(_lowest_dips(cost, 20), dips[cost[dips].argsort()[:8]])

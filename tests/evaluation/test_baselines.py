import numpy as np

from reservoir_ebm.evaluation.baselines import ar2, linear, template


def test_the_line_joins_the_ends_and_is_level_at_an_edge():
    filled = linear(np.array([np.nan, 1, np.nan, np.nan, 4, np.nan]), 100)
    np.testing.assert_array_equal(filled, [1, 1, 2, 3, 4, 4])


def test_ar2_carries_on_a_sine(hide):
    sine = np.sin(2 * np.pi * np.arange(1024) / 32)
    np.testing.assert_allclose(ar2(hide(sine, (500, 508)), 100), sine, atol=0.1)


def test_the_template_restores_a_periodic_signal(heartbeat, hide):
    periodic = np.tile(heartbeat[200:500], 40)
    np.testing.assert_allclose(template(hide(periodic, (5000, 5400)), 360), periodic, atol=1e-9)

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.errors import InputError


def test_samples_of_the_circle_give_the_closed_form_up_to_both_ends(reservoir, circle_sync):
    times = dyn.time_grid(20, 0.02)
    expected = circle_sync(torch.stack([times.cos(), times.sin()], -1))
    states = dyn.drive_samples(reservoir, times.cos(), 0.02, state=expected[0])
    assert (states - expected).abs().max() < 1e-14


@pytest.mark.parametrize("rate", [1e-3, 2.0, 1e4])
@pytest.mark.parametrize("degree", [1, 2, 4, 7])
def test_the_step_is_exact_for_a_polynomial_up_to_its_degree(rate, degree):
    times = dyn.time_grid(2, 0.1)
    series = degree * times ** (degree - 1) + rate * times**degree
    medium = dyn.LinearReservoir([[rate]], [1])
    states = dyn.drive_samples(medium, series, 0.1, state=[0])
    assert_close(states[:, 0], times**degree, rtol=1e-10, atol=1e-11)


def test_batches_and_several_inputs_equal_sums_of_single_runs():
    random = np.random.default_rng(0)
    A = 5 * np.eye(3) + random.normal(size=(2, 3, 3))
    C, series = random.normal(size=(3, 2)), random.normal(size=(40, 2))
    together = dyn.drive_samples(dyn.LinearReservoir(A, C), series, 0.1)
    for i in range(2):
        parts = [
            dyn.drive_samples(dyn.LinearReservoir(A[i], C[:, j]), series[:, j], 0.1) for j in (0, 1)
        ]
        assert_close(together[:, i], sum(parts))


def test_gradients_agree_with_finite_differences(reservoir):
    inputs = [
        x.clone().requires_grad_() for x in (reservoir.A, reservoir.C, dyn.time_grid(9, 1).sin())
    ]
    assert torch.autograd.gradcheck(
        lambda A, C, z: dyn.drive_samples(dyn.LinearReservoir(A, C), z, 0.1), inputs, fast_mode=True
    )


def test_a_series_may_be_a_list_integers_or_a_reversed_view(reservoir):
    expected = dyn.drive_samples(reservoir, torch.arange(20.0, 0, -1), 0.1)
    for series in (list(range(20, 0, -1)), np.arange(1, 21, dtype=">i2")[::-1]):
        assert_close(dyn.drive_samples(reservoir, series, 0.1), expected)


@pytest.mark.parametrize(
    ("series", "dt", "message"),
    [
        ([0, 1, np.nan, *range(9)], 0.1, r"NaN.*index \[2\]"),
        (np.ma.masked_equal(np.arange(20), 4), 0.1, r"NaN.*index \[4\]"),
        (np.ones((4, 50)), 0.1, r"\(time, runs, 1\)"),
        (np.ones(5), 0.1, "needs 8"),
        ([], 0.1, "at least one"),
        (["a"] * 9, 0.1, "numbers"),
        (np.ones(20) * 1j, 0.1, "real"),
        (np.ones(20), 0, "dt"),
    ],
)
def test_a_bad_series_is_named(reservoir, series, dt, message):
    with pytest.raises(InputError, match=message):
        dyn.drive_samples(reservoir, series, dt)


@pytest.mark.parametrize("leak", [0.01, 30])
def test_samples_drive_a_non_linear_reservoir_as_their_source_does(leak):
    random = np.random.default_rng(0)
    medium = dyn.LeakyReservoir(random.normal(size=(2, 3, 3)), random.normal(size=3), 0.2, leak)
    path = dyn.drive(dyn.circle(), medium, dyn.time_grid(2.5, 0.05))
    states = dyn.drive_samples(medium, path.observations[:, 0], 0.05)
    assert_close(states, path.states, rtol=0, atol=1e-9)

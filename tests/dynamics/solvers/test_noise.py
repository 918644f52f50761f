import numpy as np
import pytest
import torch
from scipy.linalg import solve_continuous_lyapunov
from torch.testing import assert_close

from reservoir_ebm import dynamics as dyn


def test_the_stationary_covariance_agrees_with_scipy(reservoir):
    for medium in (
        reservoir,
        dyn.paper_reservoir(),
        dyn.geometric_reservoir(4, 1e-3, 1e3, inputs=2),
    ):
        peer = solve_continuous_lyapunov(medium.A.numpy(), 9 * (medium.C @ medium.C.T).numpy())
        assert dyn.stationary_covariance(medium, 3).numpy() == pytest.approx(
            peer, rel=1e-9, abs=1e-12
        )


def test_noisy_states_scatter_about_the_synchronisation_as_predicted(reservoir):
    series = np.full(501, 50.0)
    states = dyn.drive_noisy(reservoir, series, 0.004, 0.5, paths=4000, stride=20)[8:].flatten(0, 1)
    assert_close(
        states.mean(0), 50 * torch.linalg.solve(reservoir.A, reservoir.C)[:, 0], rtol=0, atol=0.01
    )
    assert_close(states.T.cov(), dyn.stationary_covariance(reservoir, 0.5), rtol=0.03, atol=0)


def test_a_noisy_source_has_the_mean_and_variance_of_ornstein_and_uhlenbeck():
    path = dyn.solve_noisy(lambda m: -2 * m, np.ones((20_000, 1)), dyn.time_grid(0.5, 0.05), 3)
    assert path[-1].mean().item() == pytest.approx(np.exp(-1), abs=0.03)
    assert path[-1].var().item() == pytest.approx(9 / 4 * (1 - np.exp(-2)), rel=0.03)

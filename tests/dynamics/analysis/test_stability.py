import numpy as np
import pytest
import torch
from torch.testing import assert_close

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.errors import InputError


def test_lyapunov_exponents_of_a_limit_cycle():
    def hopf(m):
        return dyn.circle().field(m) + m * (1 - m.square().sum(-1, keepdim=True))

    times = dyn.time_grid(40, 0.5)
    exponents = dyn.lyapunov_exponents(hopf, torch.stack([times.cos(), times.sin()], -1), 0.5)
    assert exponents.tolist() == pytest.approx([0, -2], abs=1e-5)


def test_lorenzs_exponents_sum_to_its_divergence(attractor):
    exponents = dyn.lyapunov_exponents(dyn.lorenz().field, attractor[::20], 0.2)
    assert exponents.sum().item() == pytest.approx(-41 / 3, abs=1e-4)
    assert exponents[:2].tolist() == pytest.approx([0.906, 0], abs=0.12)


def test_newton_finds_m_star_and_says_when_there_is_no_root(lorenz_eigenvalues):
    field = dyn.lorenz().field
    point = dyn.find_fixed_point(field, [7, 9, 25])
    assert_close(dyn.spectrum(dyn.jacobian(field, point)), lorenz_eigenvalues)
    with pytest.raises(InputError, match="no fixed point"):
        dyn.find_fixed_point(lambda x: 1 + x**2, [0.3])


def test_a_learned_eigenvalue_is_matched_only_once():
    errors = dyn.eigenvalue_errors([0j, 9], np.array([0, 1]))
    assert errors.tolist() == [0, 8]
    errors = dyn.eigenvalue_errors(torch.tensor([-600, -14 + 0j]), torch.tensor([150, -14 + 0j]))
    assert errors.tolist() == [750, 0]

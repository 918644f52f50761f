import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

from reservoir_ebm import dynamics as dyn


@pytest.fixture(scope="session")
def lorenz_rhs():
    """Lorenz-63 as the paper prints it, for SciPy."""
    return lambda t, m: [10 * (m[1] - m[0]), m[0] * (28 - m[2]) - m[1], m[0] * m[1] - 8 / 3 * m[2]]


@pytest.fixture(scope="session")
def attractor(lorenz_rhs):
    """80 time units on the attractor at dt 0.01, made by SciPy: (time, 3)."""
    times = 10 + 0.01 * np.arange(8001)
    options = {"method": "DOP853", "t_eval": times, "rtol": 1e-12, "atol": 1e-12}
    return torch.from_numpy(solve_ivp(lorenz_rhs, (0, times[-1]), [1, 1, 20], **options).y.T)


@pytest.fixture(scope="session")
def lorenz_eigenvalues():
    """The roots of the characteristic polynomial at m*, in the order of `spectrum`."""
    roots = np.roots([1, 41 / 3, 304 / 3, 1440])
    return torch.tensor(sorted(roots, key=lambda root: (-root.real, -root.imag)))


@pytest.fixture
def reservoir():
    """Not symmetric, so that a missing transpose shows."""
    return dyn.LinearReservoir([[9, 2, 0], [-1, 12, 3], [0.5, 0, 20]], [1, -2, 0.5])


@pytest.fixture
def circle_sync(reservoir):
    """f(u, v) = (A² + I)⁻¹(AC u + C v), since the circle shows u cos τ + v sin τ in the past."""
    A, C = reservoir.A, reservoir.C
    matrix = torch.linalg.solve(A @ A + torch.eye(3), torch.cat([A @ C, C], 1))
    return lambda points: points @ matrix.T

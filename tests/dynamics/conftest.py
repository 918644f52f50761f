import numpy as np
import pytest
import torch

from reservoir_ebm import dynamics as dyn


@pytest.fixture(scope="session")
def lorenz_rhs():
    """Lorenz-63 as the paper prints it, for SciPy."""
    return lambda t, m: [10 * (m[1] - m[0]), m[0] * (28 - m[2]) - m[1], m[0] * m[1] - 8 / 3 * m[2]]


@pytest.fixture(scope="session")
def attractor(lorenz_rhs):
    """80 time units on the attractor at dt 0.01: (time, 3).

    Runge-Kutta in Python's own floats, which round alike everywhere. A library's sums do not, and
    chaos would turn that into another orbit on each processor.
    """

    def slope(m, k, h):
        return lorenz_rhs(0, [x + h * v for x, v in zip(m, k, strict=True)])

    h, m, points = 0.001, [1.0, 1.0, 20.0], []
    for _ in range(90_001):
        points.append(m)
        k1 = lorenz_rhs(0, m)
        k2 = slope(m, k1, h / 2)
        k3 = slope(m, k2, h / 2)
        stages = zip(m, k1, k2, k3, slope(m, k3, h), strict=True)
        m = [x + h / 6 * (a + 2 * (b + c) + d) for x, a, b, c, d in stages]
    return torch.tensor(points[10_000::10], dtype=torch.float64)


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

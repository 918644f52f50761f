import numpy as np
import pytest
import torch
from torch.testing import assert_close

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.errors import InputError

TIMES = dyn.time_grid(12, 0.02)


@pytest.fixture(scope="module")
def oscillator():
    """Learned from 3 + sin 2t."""
    medium = dyn.geometric_reservoir(2, 10, 30)
    return dyn.embed(3 + (2 * TIMES).sin(), 0.02, medium, dyn.PolynomialFeatures(2, 1))


def test_a_polynomial_readout_is_exact_on_a_polynomial_even_far_outside_its_data():
    x = torch.from_numpy(np.random.default_rng(0).normal(size=(25_000, 2))) + 10

    def target(x):
        return torch.stack([1 + x[:, 0] * x[:, 1] ** 2, x[:, 0]], -1)

    readout = dyn.fit_readout(x, target(x), dyn.PolynomialFeatures(2, 3))
    assert_close(readout(-x[:5]), target(-x[:5]))


def test_random_features_approximate_a_smooth_function_between_the_samples():
    x = torch.linspace(-2, 2, 401, dtype=torch.float64)[:, None]
    readout = dyn.fit_readout(x[::2], x[::2].sin(), dyn.RandomFeatures.draw(1, 40))
    assert (readout(x) - x.sin()).abs().max() < 1e-8


def test_ridge_agrees_with_the_normal_equations():
    x, y = torch.from_numpy(np.random.default_rng(1).normal(size=(2, 50, 2)))
    readout = dyn.fit_readout(x, y, dyn.PolynomialFeatures(2, 2), ridge=0.3)
    rows = readout.features(readout.whiten(x))
    penalty = (0.3 * torch.linalg.svdvals(rows)[0]) ** 2 * torch.eye(6, dtype=torch.float64)
    assert_close(readout.weights, torch.linalg.solve(rows.T @ rows + penalty, rows.T @ y))


def test_a_sine_wave_gives_its_centre_its_frequency_and_its_future(oscillator):
    (centre,) = oscillator.fixed_points(max_distance=2)
    assert centre.observation.item() == pytest.approx(3)
    assert centre.eigenvalues.tolist() == pytest.approx([2j, -2j], abs=1e-9)
    assert oscillator.fixed_points(max_distance=1) == []  # The orbit is √2 deviations away.
    future = oscillator.forecast(3 + (2 * TIMES).cos(), 0.02, 1)
    assert_close(future, 3 + (2 * (12 + TIMES[1:51])).cos())


def test_the_learned_frequency_can_be_differentiated_through_the_whole_fit():
    frequency = torch.tensor(2.0, dtype=torch.float64, requires_grad=True)
    medium, features = dyn.geometric_reservoir(2, 10, 30), dyn.PolynomialFeatures(2, 1)
    model = dyn.embed((frequency * TIMES).sin(), 0.02, medium, features)
    torch.linalg.det(model.jacobian([0, 0])).backward()
    assert frequency.grad.item() == pytest.approx(4)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 1e-5), (-1e3, 0)])
def test_one_trajectory_gives_both_lobes_in_any_unit(attractor, lorenz_eigenvalues, scale, offset):
    medium, features = dyn.geometric_reservoir(4, 60, 240), dyn.PolynomialFeatures(4, 6)
    found = dyn.estimate_fixed_points(scale * attractor[:, 0] + offset, 0.01, medium, features)
    levels = sorted((point.observation.item() - offset) / scale for point in found)
    assert [level for level in levels if abs(level) > 0.1] == pytest.approx([-(72**0.5), 72**0.5])
    for point in (found[0], found[-1]):
        assert dyn.eigenvalue_errors(point.eigenvalues, lorenz_eigenvalues).max() < 0.01
        assert (point.disagreement > 1).sum() == 1  # The fourth is the reservoir's.


def test_the_closed_loops_jacobian_is_the_papers_formula(reservoir):
    features = dyn.RandomFeatures(
        *(np.random.default_rng(0).normal(size=s) for s in ((5, 3), 5)), affine=False
    )
    w, x = torch.arange(5.0).double(), torch.tensor([0.1, -0.2, 0.3]).double()
    model = dyn.ClosedLoop(reservoir, dyn.Readout(features, w[:, None]), x)
    slope = w / torch.cosh(features.weights @ x + features.biases) ** 2 @ features.weights
    assert_close(model.jacobian(x), reservoir.C * slope - reservoir.A)
    assert_close(model.value_and_jacobian(x), (model(x), model.jacobian(x)))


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


def test_valid_time_ends_at_the_first_miss():
    assert dyn.valid_time([0, 0.1, 1, 0], np.zeros(4), 0.5, 0.4) == 1.0


@pytest.mark.parametrize(
    ("series", "units", "degree", "message"),
    [
        (np.full(600, 2.5), 2, 1, "flat"),
        (TIMES[:50].sin(), 2, 1, "washout"),
        (TIMES.sin(), 3, 1, "3 units"),
        (TIMES.sin(), 2, 40, "cannot fix 861 weights"),
        (TIMES.sin(), 2, 400, "monomials"),
    ],
)
def test_what_cannot_be_learned_is_refused(series, units, degree, message):
    with pytest.raises(InputError, match=message):
        dyn.embed(
            series, 0.02, dyn.geometric_reservoir(2, 10, 30), dyn.PolynomialFeatures(units, degree)
        )


def test_a_forecast_that_runs_far_outside_its_data_is_an_error():
    medium, features = dyn.geometric_reservoir(1, 10, 30), dyn.PolynomialFeatures(1, 1)
    growth = (TIMES / 2).exp()
    model = dyn.embed(growth, 0.02, medium, features)
    assert model.forecast(growth, 0.02, 2)[-1].item() == pytest.approx(np.exp(7))
    with pytest.raises(dyn.BlowUpError, match="jitter"):
        model.forecast(growth, 0.02, 8)


def test_a_history_too_short_to_synchronise_is_refused(oscillator):
    with pytest.raises(InputError, match="too short"):
        oscillator.forecast(TIMES[:12].sin(), 0.02, 1)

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


WAVE = (2 * TIMES).sin().numpy()
GAPPED = np.where((TIMES > 5) & (TIMES < 5.5), np.nan, WAVE)


@pytest.mark.parametrize(
    "series",
    [
        [WAVE, WAVE[250:], WAVE[:3]],
        [WAVE[:300], WAVE[301:]],
        [WAVE[:300].tolist(), WAVE[301:].tolist()],
        [WAVE[:300, None], WAVE[301:, None]],
        WAVE[:, None].tolist(),
        list(WAVE[:, None]),
        GAPPED,
        np.ma.masked_invalid(GAPPED),
        np.stack([GAPPED, -WAVE], 1)[..., None],
    ],
)
def test_runs_of_any_length_and_gaps_leave_the_fit_exact(series):
    parts = dyn.geometric_reservoir(2, 10, 30), dyn.PolynomialFeatures(2, 1)
    model = dyn.embed(series, 0.02, *parts)
    assert dyn.spectrum(model.jacobian([0, 0])).tolist() == pytest.approx([2j, -2j], abs=1e-9)
    assert_close(model.forecast(GAPPED, 0.02, 0.2), (2 * (12 + TIMES[1:11])).sin())


def test_the_loop_closes_around_a_non_linear_reservoir():
    medium = dyn.LeakyReservoir([[0, 2], [-1, 0]], [0.5, -0.3], bias=[0.1, 0.3], leak=8)
    starts = [[radius, 0] for radius in np.linspace(0.1, 1, 8)]
    runs = dyn.solve(dyn.circle().field, starts, dyn.time_grid(13, 0.1))[..., :1]
    model = dyn.embed(runs, 0.1, medium, dyn.PolynomialFeatures(2, 7))
    (centre,) = model.fixed_points()
    assert centre.eigenvalues.tolist() == pytest.approx([1j, -1j], abs=5e-3)
    assert_close(model.forecast(runs[:101, 4], 0.1, 3), runs[101:, 4], rtol=0, atol=1e-2)


def test_a_reservoir_with_no_known_rate_needs_a_washout_and_a_history_that_it_forgets():
    medium, features = dyn.SineReservoir(1.0), dyn.PolynomialFeatures(2, 2)
    wave = WAVE[::5]
    with pytest.raises(InputError, match="give washout"):
        dyn.embed(wave, 0.02, medium, features)
    model = dyn.embed(wave, 0.02, medium, features, washout=1.5)
    with pytest.raises(InputError, match="not forgotten"):
        model.synchronise(wave[:12], 0.02)

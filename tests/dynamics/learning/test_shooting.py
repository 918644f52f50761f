import numpy as np
import pytest

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.errors import InputError

TIMES = np.arange(3000) * 0.01
PARTS = dyn.geometric_reservoir(2, 20, 60), dyn.PolynomialFeatures(2, 1)


def test_free_runs_remove_the_bias_that_noise_gives_least_squares():
    noisy = np.sin(3 * TIMES) + np.random.default_rng(0).normal(0, 0.03, len(TIMES))

    def error(**options):
        model = dyn.embed(noisy, 0.01, *PARTS, **options)
        return dyn.eigenvalue_errors(dyn.spectrum(model.jacobian([0, 0])), [3j, -3j]).max()

    assert error(span=2) < 0.003 and error() > 0.03


def test_a_limit_cycle_that_no_affine_readout_fits_keeps_its_period():
    def van_der_pol(m):
        return m @ m.new_tensor([[0, -1], [1, 2]]) - 2 * m[..., :1] ** 2 * m * m.new_tensor([0, 1])

    clean = dyn.solve(van_der_pol, [2, 0], dyn.time_grid(70, 0.05), dyn.Solver("rk4", step=0.05))
    clean = clean[:, 0].numpy()
    noisy = clean[:1200] + np.random.default_rng(0).normal(0, 0.06, 1200)
    parts = dyn.geometric_reservoir(2, 3, 9), dyn.PolynomialFeatures(2, 5)

    def period(x):
        rises = np.flatnonzero((x[:-1] < 0) & (x[1:] >= 0))
        return 0.05 * np.diff(rises + x[rises] / (x[rises] - x[rises + 1]))[-1]

    def error(**options):
        future = dyn.embed(noisy, 0.05, *parts, washout=3, **options).forecast(noisy, 0.05, 25)
        return abs(period(future.numpy()) - period(clean))

    assert error(span=16) < min(0.02, error() / 2)


@pytest.mark.parametrize(
    ("options", "message"), [({"span": 0.05}, "5 samples"), ({"span": 1, "near": 0}, "not both")]
)
def test_a_span_that_cannot_be_used_is_named(options, message):
    with pytest.raises(InputError, match=message):
        dyn.embed(np.sin(TIMES), 0.01, *PARTS, **options)

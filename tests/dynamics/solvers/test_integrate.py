import math

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.errors import InputError


def test_joint_integration_agrees_with_scipy_and_with_the_exact_step(lorenz_rhs, reservoir):
    times, A, C = dyn.time_grid(0.6, 0.002), reservoir.A.numpy(), reservoir.C.numpy()[:, 0]
    path = dyn.drive(dyn.lorenz(), reservoir, times, start=[1, 2, 20], state=[1, 0, -1])
    peer = solve_ivp(
        lambda t, y: [*lorenz_rhs(t, y), *(C * y[0] - A @ y[3:])],
        (0, times[-1]),
        [1, 2, 20, 1, 0, -1],
        "DOP853",
        times.numpy(),
        rtol=1e-13,
        atol=1e-13,
    )
    assert np.abs(torch.cat([path.points, path.states], -1).numpy() - peer.y.T).max() < 1e-9
    exact = dyn.drive_samples(reservoir, path.observations, 0.002, state=[1, 0, -1])
    assert (exact - path.states).abs().max() < 1e-11


def test_a_batch_of_leaky_reservoirs_agrees_with_scipy():
    random = np.random.default_rng(0)
    A, C, bias = random.normal(size=(2, 4, 4)), random.normal(size=4), random.normal(size=4)
    path = dyn.drive(dyn.circle(), dyn.LeakyReservoir(A, C, bias, leak=2), [0, 2])
    for matrix, state in zip(A, path.states[-1], strict=True):

        def rhs(t, x, matrix=matrix):
            return np.tanh(matrix @ x - C * np.sin(t) + bias) - 2 * x

        peer = solve_ivp(rhs, (0, 2), np.zeros(4), "DOP853", rtol=1e-12, atol=1e-12)
        assert state.numpy() == pytest.approx(peer.y[:, -1], abs=1e-9)


def test_every_output_time_is_stepped_on_and_none_is_interpolated():
    # At this tolerance the step settles on exactly the spacing of the grid.
    times = dyn.time_grid(16, 0.25)
    for rtol in (3e-12, 1e-12, 3e-13):
        path = dyn.solve(dyn.circle().field, [1, 0], times, dyn.Solver(rtol=rtol, atol=rtol))
        assert (path[:, 0] - times.cos()).abs().max() < 1e-10


def test_fixed_steps_converge_at_fourth_order_on_an_uneven_grid():
    def error(step):
        path = dyn.solve(lambda y: -y, [1], [0, 0.3, 1.3], dyn.Solver("rk4", step=step))
        return abs(path[-1].item() - math.exp(-1.3))

    assert error(0.1) / error(0.05) == pytest.approx(16, rel=0.1)


def test_gradients_pass_through_the_solver():
    rate = torch.tensor([[2.0]], dtype=torch.float64, requires_grad=True)
    path = dyn.drive(dyn.circle(), dyn.LinearReservoir(rate, [0]), [0, 1], state=[1])
    path.states[-1].sum().backward()
    assert rate.grad.item() == pytest.approx(-math.exp(-2))


@pytest.mark.parametrize("method", ["dopri8", "rk4"])
@pytest.mark.parametrize(
    "field",
    [torch.square, lambda y: 40 * y, lambda y: -1 - y.sqrt()],
    ids=["in finite time", "exponentially", "to NaN"],
)
def test_a_blow_up_is_an_error(field, method):
    with pytest.raises(dyn.BlowUpError, match="near t = "):
        dyn.solve(field, [1], [0, 3], dyn.Solver(method, rtol=1e-4))


def test_a_stiff_system_is_refused_early():
    with pytest.raises(dyn.BlowUpError, match="stiff"):
        dyn.solve(lambda y: -1e9 * y, [1], [0, 1], dyn.Solver("dopri5"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dyn.LinearReservoir([[1, 0], [0, -1]], [1, 1]), "positive definite.*-1"),
        (lambda: dyn.LinearReservoir([[1, 5], [0, 1]], [1, 1]), "positive definite"),
        (lambda: dyn.LinearReservoir(np.outer([0.1, 0.7], [0.1, 0.7]), [1, 1]), "round-off"),
        (lambda: dyn.LinearReservoir([[1, 0]], [1]), "square"),
        (lambda: dyn.LinearReservoir(np.eye(2), [1, 1, 1]), "one row for each"),
        (lambda: dyn.LinearReservoir([[np.nan]], [1]), "NaN"),
        (lambda: dyn.LinearReservoir([[1], [1, 2]], [1]), "rectangular"),
        (lambda: dyn.LeakyReservoir(np.eye(2), [1, 1], bias=[1, 2, 3]), "bias"),
        (lambda: dyn.geometric_reservoir(3, 10, 5), "below"),
        (lambda: dyn.Source(lambda m: m[..., :1], [1, 2]), "same shape"),
        (lambda: dyn.Source(lambda m: torch.stack([m[1], -m[0]]), [1, 2]), "same shape"),
        (lambda: dyn.Source(lambda m: m.numpy(), [1, 2]), "torch"),
        (lambda: dyn.Source(torch.neg, [1, 2], lambda m: m[0]), r"m\[\.\.\., 0\]"),
        (lambda: dyn.drive(dyn.lorenz(), dyn.SineReservoir(), [0, 1], start=[1, 2]), "length 3"),
        (
            lambda: dyn.drive(
                dyn.circle(), dyn.SineReservoir([1, 2]), [0, 1], state=np.ones((3, 2))
            ),
            "batch",
        ),
        (lambda: dyn.solve(torch.neg, [1], [1, 0]), "increasing"),
        (lambda: dyn.solve(dyn.lorenz().field, [1, 1], [0, 1]), r"shape \(2,\).*last axis"),
        (lambda: dyn.solve(lambda m: [m[1], -m[0]], [1, 1], [0, 1]), "float64 tensor"),
        (lambda: dyn.solve(lambda t, m: -m, [1], [0, 1]), "one batch of points"),
        (lambda: dyn.jacobian(dyn.lorenz().field, [1, 1]), "last axis"),
        (lambda: dyn.find_fixed_point(dyn.lorenz().field, [1, 1]), "last axis"),
        (lambda: dyn.lyapunov_exponents(dyn.lorenz().field, np.ones((20, 2)), 1), "last axis"),
        (lambda: dyn.spectrum(np.ones((2, 3))), "square"),
        (lambda: dyn.rank_ratio(np.eye(2), [1, 1, 1], [1j, -1j]), "one row for each"),
        (lambda: dyn.time_grid(1e9, 1e-3), "steps"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()

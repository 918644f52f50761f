import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.errors import InputError

POINTS = torch.tensor([[0.0, 1.0], [0.3, -2.0]], dtype=torch.float64)
LORENZ = dyn.lorenz()


def at_m_star(reservoir):
    source = replace(LORENZ, fixed_points=[8.485, 8.485, 27])
    return dyn.check_conditions(source, reservoir, duration=0)


def test_the_integral_gives_the_circles_closed_form(reservoir, circle_sync):
    f = dyn.synchronisation(dyn.circle(), reservoir, POINTS)
    assert (f - circle_sync(POINTS)).abs().max() < 1e-11
    slope = dyn.synchronisation_slope(dyn.circle(), reservoir, [0, 0])
    assert_close(POINTS @ slope.T, circle_sync(POINTS))


def test_the_pde_holds_for_the_synchronisation_and_for_no_multiple_of_it(reservoir, circle_sync):
    assert dyn.pde_residual(circle_sync, dyn.circle(), reservoir, POINTS).abs().max() < 1e-14
    doubled = dyn.pde_residual(lambda m: 2 * circle_sync(m), dyn.circle(), reservoir, POINTS)
    assert_close(doubled, POINTS[:, :1] @ reservoir.C.T)


def test_on_lorenz_the_integral_is_the_driven_state_and_solves_the_pde(attractor):
    medium, points = dyn.geometric_reservoir(3, 40, 80), attractor[[300, 400]]

    def f(m):
        return dyn.synchronisation(LORENZ, medium, m)

    driven = dyn.drive_samples(medium, attractor[:500, 0], 0.01)[[300, 400]]
    assert (f(points) - driven).abs().max() < 1e-8
    assert dyn.pde_residual(f, LORENZ, medium, points).abs().max() < 1e-8


def test_an_integral_that_diverges_is_an_error():
    with pytest.raises(InputError, match="not converged"):
        dyn.synchronisation(
            dyn.Source(lambda m: -0.7 * m, [1]), dyn.LinearReservoir([[1]], [1]), [1]
        )
    with pytest.raises(dyn.BlowUpError, match="backward flow"):
        dyn.synchronisation(dyn.Source(lambda m: -9 * m, [1]), dyn.LinearReservoir([[1]], [1]), [1])


@pytest.mark.parametrize("coupling", [0.3, 0.9])
def test_the_sine_reservoir_contracts_at_the_corrected_rate(coupling):
    medium, reach = dyn.SineReservoir(coupling), math.asin(coupling) / (2 * math.pi)
    side = 0.5 + torch.linspace(-reach, reach, 5, dtype=torch.float64)
    sampled = dyn.contraction_rate(medium, torch.cartesian_prod(side, side), [[-1], [0], [1]])
    assert sampled == pytest.approx(2 * math.pi * math.sqrt(1 - coupling**2))
    assert medium.guaranteed_contraction().item() == pytest.approx(sampled)


def test_contraction_is_judged_on_the_symmetric_part():
    shear = dyn.LeakyReservoir([[0, 6], [0, 0]], [1, 1])  # Both eigenvalues of DF are -1.
    assert dyn.contraction_rate(shear, [0, 0], [0]) == pytest.approx(-2)


def test_a_good_reservoir_meets_every_condition_at_m_star():
    report = at_m_star(dyn.geometric_reservoir(3, 100, 300))
    assert report
    assert [c.name for c in report] == ["contraction", "smoothness", "rank", "immersion"]


@pytest.mark.parametrize(
    ("rates", "failed"),
    [
        ([13.8, 30, 60], ["smoothness"]),
        ([13.9, 30, 60], []),
        ([30, 30, 60], ["rank", "immersion"]),
        ([30, 60], ["rank", "immersion"]),
    ],
)
def test_the_report_names_what_fails(rates, failed):
    report = at_m_star(dyn.LinearReservoir(np.diag(rates), np.ones(len(rates))))
    assert report.failed == failed
    assert bool(report) == (not failed)


def test_xi_does_not_embed_the_origin_and_zeta_cannot_tell_the_lobes_apart():
    medium = dyn.geometric_reservoir(4, 30, 120)
    report = dyn.check_conditions(LORENZ, medium, duration=0)
    (failure,) = [c for c in report if not c.holds]
    assert failure.name == "immersion" and "(0, 0, 0)" in failure.detail
    zeta = dyn.Source(LORENZ.field, LORENZ.start, lambda m: m[..., 2], LORENZ.fixed_points)
    assert "injective" in dyn.check_conditions(zeta, medium, duration=0).failed


def test_an_orbit_shows_contraction_that_no_listed_fixed_point_does():
    source = dyn.Source(lambda m: -5 * m, [1.0])
    report = dyn.check_conditions(source, dyn.LinearReservoir([[3]], [1]), duration=1)
    assert report.failed == ["smoothness"]
    assert report[1].value == pytest.approx(-2, abs=1e-4)
    assert "rank: not checked" in str(report)


def test_non_linear_reservoirs_are_checked_too():
    assert (
        dyn.check_conditions(dyn.circle(), dyn.SineReservoir(1.1), duration=0).failed[0]
        == "contraction"
    )
    leaky = dyn.LeakyReservoir(np.diag([0.5, -0.5]), [1, 1], bias=0.1, leak=2)
    assert dyn.check_conditions(dyn.circle(), leaky, duration=0)


def test_a_point_that_is_not_fixed_is_refused():
    with pytest.raises(InputError, match="not a fixed point"):
        dyn.check_conditions(replace(LORENZ, fixed_points=[8, 8, 20]), dyn.paper_reservoir())


def test_the_papers_draws_have_independent_vectors_but_are_rarely_smooth(lorenz_eigenvalues):
    draws = [dyn.paper_reservoir(seed=seed) for seed in range(300)]
    ratios = [dyn.rank_ratio(r.A, r.C, lorenz_eigenvalues) for r in draws]
    assert min(ratios) > 1e-5 and 0.05 < np.median(ratios) < 0.4
    smooth = sum(dyn.smoothness_margin(r, lorenz_eigenvalues) > 0 for r in draws)
    assert smooth == pytest.approx(300 * (1 - 13.8546 / 30) ** 7, abs=6)

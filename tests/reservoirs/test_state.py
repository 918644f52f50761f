"""Going on from a state, and gradients, for every reservoir and composition."""

from functools import partial
from itertools import pairwise

import pytest
import torch

from reservoir_ebm.errors import InputError
from reservoir_ebm.reservoirs import (
    DelayLine,
    EchoStateNetwork,
    LiquidStateMachine,
    Parallel,
    Reservoir,
    Series,
)

ESN = partial(EchoStateNetwork, units=40, leak=[0.1, 0.8], bias=0.5)
LSM = partial(LiquidStateMachine, units=70, analog_scale=2, bias=1.2)
KINDS = {
    "esn": ESN,
    "softsign": partial(ESN, activation="softsign"),
    "spikes": partial(LSM, refractory=5),
    "rates": partial(LSM, output="rates", refractory=0),
    "sparse": partial(LSM, units=770, density=0.02),
    "trains": partial(LSM, encoding="spikes"),
    "delay": partial(DelayLine, units=7),
    "series": partial(Series, layers=[LSM, ESN]),
    "nested": partial(Parallel, members=[LSM, partial(Series, layers=[DelayLine, ESN])]),
}
every = pytest.mark.parametrize("kind", KINDS)


class Sum(Reservoir):
    def __init__(self, inputs=1):
        super().__init__(inputs, inputs)

    def reference(self, drive):
        return drive.cumsum(1)


def in_pieces(runs, drive, cuts):
    pieces, state = [], None
    for at, (start, stop) in enumerate(pairwise([0, *cuts, drive.shape[1]])):
        states, state = runs[at % len(runs)](drive[:, start:stop], state)
        pieces.append(states)
    return torch.cat(pieces, 1)


@every
def test_a_sequence_cut_anywhere_gives_the_same_states(ecg_drive, kind):
    reservoir, drive = KINDS[kind](inputs=2), ecg_drive(3, 90, 2)
    whole = reservoir(drive)
    assert whole.std(1).mean() > 0.01
    for cuts in (range(90), [0, 31, 31, 90]):
        assert torch.equal(in_pieces([reservoir.run], drive, cuts), whole)


@every
def test_the_kernels_and_the_references_take_each_others_states(ecg_drive, kind):
    reservoir, drive = KINDS[kind](inputs=2).double(), ecg_drive(2, 90, 2).double()
    mixed = in_pieces([reservoir.run, reservoir.advance], drive, range(4, 90, 7))
    torch.testing.assert_close(mixed, reservoir.reference(drive), atol=1e-10, rtol=0)


@pytest.mark.parametrize("options", [{}, {"spectral_radius": 1.0, "input_scale": 0.01, "bias": 0}])
def test_a_long_sequence_goes_on_from_a_state_though_the_kernel_cuts_it(ecg_drive, options):
    esn, drive = ESN(**options), ecg_drive(2, 1500)
    state = torch.linspace(-1, 1, 80).view(2, 40)
    torch.testing.assert_close(esn.run(drive, state), esn.advance(drive, state), atol=2e-5, rtol=0)


@every
@pytest.mark.parametrize(
    ("batch", "steps", "parts"), [(2, 35, 2), (18, 21, 2), (6, 9, 3), (2, 1501, 2), (3, 1000, 1)]
)
def test_each_part_of_a_batch_is_projected_on_its_own_matrix(ecg_drive, kind, batch, steps, parts):
    reservoir, drive = KINDS[kind](), ecg_drive(batch, steps)
    matrices = (
        torch.randn(parts, reservoir.units, 5, generator=torch.Generator().manual_seed(0)) / 32
    )
    opening = reservoir.run(drive[:, :7])[1]
    states, final = reservoir.run(drive, opening)
    expected = torch.cat([part @ m for part, m in zip(states.chunk(parts), matrices, strict=True)])
    projected, last = reservoir.run_projected(drive, matrices, opening)
    torch.testing.assert_close((projected.mT, last), (expected, final), atol=1e-5, rtol=1e-5)
    assert projected.is_contiguous()


@every
def test_a_state_is_not_changed_by_use_and_a_foreign_one_is_refused(ecg_drive, kind):
    reservoir, drive = KINDS[kind](), ecg_drive(2, 30)
    states, state = reservoir.run(drive)
    first = reservoir.run(drive, state)[0]
    states.zero_()
    assert torch.equal(reservoir.run(drive, state)[0], first)
    for wrong in (reservoir.run(drive[:1])[1], torch.zeros(5), (states, state, state)):
        with pytest.raises(InputError, match="as a state"):
            reservoir.run(drive, wrong)


def test_a_reservoir_with_only_a_reference_runs_and_refuses_a_state():
    drive = torch.ones(1, 3, 1)
    for reservoir in (Sum(), Parallel(members=[Sum])):
        states, state = reservoir.run(drive)
        assert states.flatten().tolist() == [1, 2, 3]
        with pytest.raises(InputError, match="Sum cannot go on from a state"):
            reservoir.run(drive, state)


@every
def test_gradients_reach_the_drive_across_a_cut_and_change_no_state(ecg_drive, kind):
    reservoir, drive = KINDS[kind]().double(), ecg_drive(2, 40).double()
    plain = reservoir(drive)
    assert not plain.requires_grad
    drive.requires_grad_()
    matrix = torch.linspace(-1, 2, reservoir.units).double()[:, None]
    cut = in_pieces([reservoir.run], drive, [37])
    torch.testing.assert_close(cut, plain)
    whole, pieces = (
        torch.autograd.grad(each[:, 37:].sum(), drive)[0]
        for each in (reservoir.project(drive, matrix), cut @ matrix)
    )
    assert whole[:, :37].any()
    torch.testing.assert_close(pieces, whole)


@pytest.mark.parametrize("kind", ["esn", "softsign"])
def test_the_kernels_gradient_is_that_of_finite_differences(ecg_drive, kind):
    esn, drive = KINDS[kind](inputs=2), ecg_drive(17, 250, 2).requires_grad_()
    state = torch.linspace(-1, 1, 17 * 40).view(17, 40).requires_grad_()
    gradients = torch.autograd.grad(esn.run(drive, state)[0].square().sum(), (drive, state))
    esn, generator = esn.double(), torch.Generator().manual_seed(0)
    steps = [torch.randn(each.shape, generator=generator).double() for each in gradients]
    up, down = (
        esn.run(drive + by * steps[0], state + by * steps[1])[0].square().sum()
        for by in (1e-6, -1e-6)
    )
    slope = sum((gradient * step).sum() for gradient, step in zip(gradients, steps, strict=True))
    assert slope.item() == pytest.approx((up - down).item() / 2e-6, rel=1e-3)


def test_a_spikes_surrogate_leads_to_more_spikes(ecg_drive):
    lsm, drive = LSM(), (0.3 * ecg_drive(2, 60)).requires_grad_()
    before = lsm(drive).sum()
    before.backward()
    assert lsm(drive.detach() + 0.3 * drive.grad.sign()).sum() > 1.2 * before


def test_a_reservoir_that_cuts_the_gradient_says_so():
    reservoir = Sum()
    reservoir.reference = lambda drive: drive.detach()
    with pytest.raises(InputError, match="cuts the gradient"):
        reservoir(torch.ones(1, 3, 1, requires_grad=True))

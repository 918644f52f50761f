"""Reservoirs under torch.export, torch.compile and torch.jit.trace, and on NumPy arrays."""

from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import snntorch
import torch

from reservoir_ebm.errors import InputError
from reservoir_ebm.reservoirs import (
    DelayLine,
    EchoStateNetwork,
    LiquidStateMachine,
    Parallel,
    Series,
)

pytestmark = pytest.mark.filterwarnings(
    "ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning"
)

ESN = partial(EchoStateNetwork, units=24, density=0.3, leak=0.5)
LSM = partial(LiquidStateMachine, units=24, density=0.3, analog_scale=30, bias=10, output="rates")
KINDS = {
    "esn": ESN,
    "lsm": LSM,
    "delay": partial(DelayLine, units=4),
    "nested": partial(Series, layers=[partial(Parallel, members=[ESN, LSM]), ESN]),
}


@pytest.fixture(params=KINDS)
def reservoir(request):
    return KINDS[request.param]()


def drives(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(*shape, 1, generator=generator) for shape in shapes]


def assert_same(states, reservoir, drive):
    assert not torch.allclose(reservoir(drive), reservoir(-drive)), "a constant would pass"
    torch.testing.assert_close(states, reservoir(drive), atol=1e-4, rtol=0)


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_reservoir_follows_a_new_drive_of_any_batch_size(reservoir, strict):
    example, drive = drives((2, 6), (3, 6))
    program = torch.export.export(
        reservoir, (example,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},), strict=strict
    )
    assert_same(program.module()(drive), reservoir, drive)


def test_a_traced_reservoir_follows_a_new_drive_and_never_cuts_a_longer_one_short(reservoir):
    example, drive, longer = drives((2, 6), (3, 6), (2, 9))
    traced = torch.jit.trace(reservoir, example)
    assert_same(traced(drive), reservoir, drive)
    if isinstance(reservoir, DelayLine):
        assert_same(traced(longer), reservoir, longer)
    else:
        with pytest.raises(RuntimeError, match="Expected 6 elements"):
            traced(longer)


def test_a_compiled_network_trains_through_a_reservoir(reservoir):
    torch.compiler.reset()
    network = torch.nn.Sequential(torch.nn.Linear(1, 1), reservoir)
    compiled = torch.compile(network, backend="aot_eager")
    for drive in drives((2, 6), (3, 9)):
        results = [each(drive) for each in (compiled, network)]
        torch.testing.assert_close(*results)
        torch.testing.assert_close(
            *(torch.autograd.grad(each.sum(), network[0].weight) for each in results)
        )


def test_a_reservoir_compiles_to_one_graph_that_another_does_not_share(reservoir):
    torch.compiler.reset()
    other = deepcopy(reservoir)
    for name, weights in other.named_buffers():
        weights *= -1 if name.endswith("input_weights") else 1
    for one in (reservoir, other):
        compiled = torch.compile(one, fullgraph=True, backend="aot_eager")
        for drive in drives((2, 500), (3, 9)):
            assert_same(compiled(drive), one, drive)


def test_an_array_is_taken_as_a_tensor_is(reservoir):
    (drive,) = drives((2, 9))
    array = drive.flip(1).double().numpy()[:, ::-1]
    array.flags.writeable = False
    assert torch.equal(reservoir(array), reservoir(drive))
    assert torch.equal(reservoir.reference(array), reservoir.reference(drive))
    matrix = torch.ones(reservoir.units, 2)
    assert torch.equal(reservoir.project(array, matrix), reservoir.project(drive, matrix))
    assert reservoir.firing_rate(array) == reservoir.firing_rate(drive)
    with pytest.raises(InputError, match=r"of shape \(9, 1\).*\(batch, time, 1\)"):
        reservoir(array[0])
    with pytest.raises(InputError, match="NaN"):
        reservoir(np.ma.masked_greater(array, 0))


def test_a_reservoir_in_float64_gives_float64(reservoir):
    (drive,) = drives((2, 9))
    single = reservoir(drive)
    double = reservoir.double()(drive.double())
    torch.testing.assert_close(double, single.double(), atol=1e-4, rtol=0)


def test_the_snntorch_backend_steps_through_snntorch_and_fires_the_same(ecg_drive, monkeypatch):
    steps, forward, drive = [], snntorch.Synaptic.forward, ecg_drive(4, 200)
    monkeypatch.setattr(snntorch.Synaptic, "forward", lambda *all: steps.append(1) or forward(*all))
    kernel, slow = LiquidStateMachine(), LiquidStateMachine(backend="snntorch")
    spikes, matrix = kernel(drive), torch.eye(256)
    assert spikes.any() and not steps
    assert torch.equal(slow(drive), spikes)
    assert torch.equal(slow.project(drive, matrix), spikes)
    assert slow.firing_rate(drive) == pytest.approx(kernel.firing_rate(drive))
    assert len(steps) == 3 * 200

from functools import partial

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
    blank_weights,
)

ESN, LSM = partial(EchoStateNetwork, units=64), partial(LiquidStateMachine, units=48)


class RunningSum(Reservoir):
    def __init__(self, *, inputs=1):
        super().__init__(inputs=inputs, units=inputs)

    def reference(self, drive):
        return drive.cumsum(1)


def test_a_new_reservoir_needs_one_method():
    series = Series(layers=[RunningSum, RunningSum])
    drive = torch.ones(1, 3, 1)
    assert series(drive)[0].tolist() == [[1, 1], [2, 3], [3, 6]]
    assert series.project(drive, torch.tensor([[1.0], [-1.0]])).flatten().tolist() == [0, -1, -3]
    assert series.firing_rate(drive) is None


def test_a_delay_line_holds_the_last_samples_of_each_input():
    states = DelayLine(inputs=2, units=5)(torch.arange(1.0, 7).view(1, 3, 2))
    assert states[0].tolist() == [[1, 2, 0, 0, 0], [3, 4, 1, 2, 0], [5, 6, 3, 4, 1]]


def test_deep_layers_are_driven_by_the_one_before_and_stay_in_their_working_range(ecg_drive):
    layer = partial(EchoStateNetwork, leak=0.5)
    series, drive = Series(layers=[layer] * 3), ecg_drive(4, 256)
    layers = series(drive).split(256, dim=2)
    assert torch.equal(layers[2], layer(inputs=256)(layers[1].contiguous()))
    for states in layers:
        assert states.std() > 0.1
        assert (states.abs() > 0.95).float().mean() < 0.05
    torch.testing.assert_close(series(drive), series.reference(drive), atol=1e-5, rtol=0)


def test_parallel_members_share_the_drive(ecg_drive):
    joined, drive = Parallel(inputs=2, members=[ESN, LSM]), ecg_drive(2, 200, 2)
    expected = torch.cat([ESN(inputs=2)(drive), LSM(inputs=2)(drive)], dim=2)
    assert joined.units == 112
    assert torch.equal(joined(drive), expected)
    matrix = torch.randn(112, 5, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(joined.project(drive, matrix), expected @ matrix, atol=1e-4, rtol=0)
    assert joined.firing_rate(drive) == pytest.approx(float(expected[..., 64:].mean()))


def test_a_nested_composite_loads_into_a_blank_one(ecg_drive):
    build = partial(Series, layers=[partial(Parallel, members=[ESN, LSM]), LSM])
    stored, drive = build(), ecg_drive(2, 200)
    with blank_weights():
        loaded = build()
    loaded.load_state_dict(stored.state_dict())
    assert torch.equal(loaded(drive), stored(drive))
    assert loaded.firing_rate(drive) == pytest.approx(float(stored(drive)[..., 64:].mean()))


@pytest.mark.parametrize("layers", [[], [DelayLine()], [dict], "esn"])
def test_parts_must_be_factories(layers):
    with pytest.raises(InputError, match="reservoir factories"):
        Series(layers=layers)

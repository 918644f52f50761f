import math

import pytest
import snntorch
import torch

from reservoir_ebm.reservoirs import LiquidStateMachine, level_crossings

HALVING = 1 / math.log(2)  # the time constant that halves a value at each step


def test_level_crossings_fire_up_and_down_for_every_level_passed():
    drive = torch.tensor([0.5, 2.0, 1.5, -1.0, 0.5]).view(1, 5, 1)
    # Channels: up and down through 0, up and down through 1.
    expected = [[0, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0], [0, 1, 0, 1], [1, 0, 0, 0]]
    assert level_crossings(drive, torch.tensor([0.0, 1.0]))[0].tolist() == expected


@pytest.mark.parametrize("path", ["forward", "reference"])
def test_spike_times_match_a_case_worked_on_paper(path):
    """α = β = ρ = 1/2. One crossing at step 1 weighs 24 on A; a spike of A weighs 1.8 on B.

    step   1    2     3      4       5       6      7
    i_A    12   6     3      1.5     0.75    0.375  0.19
    v_A    12!  rest  rest   1.5!    rest    rest   0.19
    i_B    0    0.9   0.45   0.225   1.0125  0.51   0.25
    v_B    0    0.9   0.9    0.675   1.35!   rest   rest
    """
    taus = {"tau_membrane": HALVING, "tau_synapse": HALVING, "tau_rate": HALVING}
    lsm = LiquidStateMachine(units=2, density=1, levels=1, level_range=0, **taus)
    state = lsm.state_dict()
    state["edges"], state["weights"] = torch.tensor([2], dtype=torch.int32), torch.tensor([1.8])
    state["input_weights"] = torch.tensor([[24.0, 0], [0, 0]])
    lsm.load_state_dict(state)
    drive = torch.tensor([-1.0] + [1.0] * 11).view(1, 12, 1)

    spikes = getattr(lsm, path)(drive)[0]
    assert spikes.nonzero().tolist() == [[1, 0], [4, 0], [5, 1]]
    assert lsm.firing_rate(drive) == 3 / 24
    lsm.output = "rates"
    rates = getattr(lsm, path)(drive)[0, :6, 0]
    assert rates.tolist() == pytest.approx([0, 1 / 2, 1 / 4, 1 / 8, 9 / 16, 9 / 32])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"units": 70, "inputs": 3, "levels": 3, "analog_scale": 2, "bias": 1.5, "refractory": 0},
        {"units": 40, "tau_membrane": [3, 50], "refractory": 7, "threshold": 0.3},
        {"units": 64, "output": "rates", "tau_rate": [2, 40], "spectral_radius": 3},
        {"units": 300, "inputs": 2, "analog_scale": 1},  # several tiles
        {"units": 770, "density": 0.02, "bias": 1.2},  # too large for dense rows of charges
    ],
)
def test_kernel_agrees_with_snntorch_spike_for_spike(ecg_drive, options):
    lsm = LiquidStateMachine(**options).double()
    drive = ecg_drive(3, 300, lsm.inputs).double()
    expected = lsm.reference(drive)
    assert expected.mean() > 0.01
    torch.testing.assert_close(lsm(drive), expected, atol=1e-12, rtol=0)
    matrix = torch.randn(lsm.units, 35, generator=torch.Generator().manual_seed(0)).double()
    torch.testing.assert_close(lsm.project(drive, matrix), expected @ matrix, atol=1e-10, rtol=0)


def test_the_default_liquid_is_neither_silent_nor_saturated_and_falls_quiet(ecg_drive):
    lsm, drive = LiquidStateMachine(), ecg_drive(20, 256)
    rates = lsm(drive).mean((0, 1))
    assert lsm.firing_rate(drive) == pytest.approx(float(rates.mean()))
    assert 0.01 < rates.mean() < 0.1
    assert (rates > 0).float().mean() > 0.9
    assert rates.max() < 0.2  # refractoriness alone would allow 1/3
    drive[:, 128:] = 0
    assert not lsm(drive)[:, 200:].any()


def test_each_neuron_only_excites_or_only_inhibits():
    matrix = LiquidStateMachine().recurrent_matrix()
    excites, inhibits = (matrix > 0).any(0), (matrix < 0).any(0)
    assert torch.equal(excites, ~inhibits)
    assert excites.sum() == 205


def test_the_reference_leaves_no_neurons_behind_in_snntorch(ecg_drive):
    before = len(snntorch.SpikingNeuron.instances)
    LiquidStateMachine(units=32).reference(ecg_drive(1, 3))
    assert len(snntorch.SpikingNeuron.instances) == before


def test_spike_trains_drive_a_liquid_as_the_crossings_that_they_stand_for(ecg_drive):
    lsm, drive = LiquidStateMachine(units=40), ecg_drive(2, 200)
    fed = LiquidStateMachine.from_weights(
        lsm.recurrent_matrix(), lsm.input_weights, encoding="spikes"
    )
    trains = level_crossings(drive, lsm.levels).bool()
    assert lsm(drive).any()
    assert torch.equal(fed.double()(trains), lsm.double()(drive))

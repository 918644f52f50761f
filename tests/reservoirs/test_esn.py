import numpy as np
import pytest
import torch
from reservoirpy.nodes import Reservoir as PeerReservoir

from reservoir_ebm.reservoirs import EchoStateNetwork
from reservoir_ebm.reservoirs.kernels.esn import CompiledESN
from reservoir_ebm.reservoirs.kernels.runtime import AVX2

SPREAD = {"inputs": 2, "activation": "softsign", "leak": [0.02, 0.8], "bias": 0.5}


@pytest.fixture
def lanes_only(monkeypatch):
    monkeypatch.setattr(CompiledESN, "runs_alone", lambda *_: False)


@pytest.fixture(params=["side by side", "alone"][: 1 + AVX2])
def each_kernel(request, monkeypatch):
    monkeypatch.setattr(CompiledESN, "runs_alone", lambda *_: request.param == "alone")


def close(actual, expected, atol=1e-5):
    torch.testing.assert_close(actual, expected, atol=atol, rtol=0)


@pytest.mark.parametrize(
    ("options", "function"), [({}, np.tanh), (SPREAD, lambda x: x / (1 + np.abs(x)))]
)
def test_agrees_with_reservoirpy_given_the_same_weights(ecg_drive, options, function):
    esn = EchoStateNetwork(**options)
    drive = ecg_drive(1, 400, esn.inputs)
    peer = PeerReservoir(
        W=esn.recurrent_matrix().double().numpy(),
        Win=esn.input_weights.double().numpy(),
        bias=esn.bias.double().numpy(),
        lr=esn.leak.double().numpy(),
        activation=function,
    )
    expected = torch.from_numpy(peer.run(drive[0].double().numpy()))[None]
    close(esn(drive).double(), expected)
    close(esn.double()(drive), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("options", "batch", "steps"),
    [
        ({}, 17, 1024),
        (SPREAD, 3, 255),
        ({"units": 37, "inputs": 5, "topology": "scale_free", "bias": 1}, 33, 20),
        ({"units": 803, "density": 0.01, "bias": 1}, 2, 9),  # three blocks of sources
        ({"units": 400, "density": 0.05}, 16, 4),
        ({"units": 20, "inputs": 900, "density": 0.5}, 2, 19),  # blocks of inputs alone
        ({"units": 7, "density": 1}, 2, 1),
        ({"units": 1, "spectral_radius": 0, "leak": 1}, 1, 2),
    ],
)
@pytest.mark.usefixtures("each_kernel")
def test_kernel_agrees_with_the_reference(ecg_drive, options, batch, steps):
    esn = EchoStateNetwork(**options)
    drive = ecg_drive(batch, steps, esn.inputs)
    expected = esn.reference(drive)
    close(esn(drive), expected)
    for columns in (1, 21, 32, 70):
        matrix = torch.randn(esn.units, columns, generator=torch.Generator().manual_seed(0)) / 32
        close(esn.project(drive, matrix), expected @ matrix)


@pytest.mark.parametrize(
    "options", [SPREAD, {"units": 401, "density": 0.03}, {"units": 5, "density": 1}]
)
def test_a_sequence_has_the_same_bits_alone_and_in_any_batch(ecg_drive, monkeypatch, options):
    """Alone, in sixteen lanes, in a relay of two legs or of four, and in twice the lanes."""
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    esn = EchoStateNetwork(**options)
    drive, matrices = ecg_drive(64, 801, esn.inputs), torch.ones(2, esn.units, 3).cumsum(0) / 99
    monkeypatch.setattr(esn._compiled(), "washout", 801)  # so that no cut rests on forgetting
    expected = torch.cat([esn(sequence) for sequence in drive.split(1)])
    for batch in (16, 24, 20, 64):
        assert torch.equal(esn(drive[:batch]), expected[:batch])
        projected, last = esn.run_projected(drive[:batch], matrices)
        assert torch.equal(last, expected[:batch, -1])
        close(projected.mT, expected[:batch] @ matrices.repeat_interleave(batch // 2, 0))


def test_the_kernels_tanh_is_within_a_millionth_everywhere():
    esn = EchoStateNetwork(units=1, spectral_radius=0, leak=1)
    esn.input_weights.fill_(1)
    drive = torch.cat([torch.linspace(-12, 12, 20_001), torch.tensor([-1e30, 1e30])])
    close(esn(drive[None, :, None]).flatten().double(), drive.double().tanh(), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "gain", "batch", "steps"),
    [
        (SPREAD, 1, 2, 4001),
        (SPREAD, 1, 3, 1500),  # pieces shorter than the washout
        ({}, 1e-2, 1, 9000),  # a weak drive forgets far more slowly than the leak suggests
        ({"spectral_radius": 4, "leak": 0.5}, 0.1, 1, 1500),  # chaotic: never forgets
    ],
)
@pytest.mark.usefixtures("lanes_only")
def test_a_cut_sequence_equals_the_uncut_one(ecg_drive, options, gain, batch, steps):
    esn = EchoStateNetwork(units=64, **options)
    drive = gain * ecg_drive(batch, steps, esn.inputs)
    assert esn._compiled().piece_length(batch, steps) < steps / 4
    assert esn._compiled().piece_length(16 * batch, steps) == steps
    uncut = esn(drive.repeat(16, 1, 1))[:batch]
    close(esn(drive), uncut)
    close(esn.project(drive, torch.eye(64)[:, :20]), uncut[..., :20])
    close(esn.run_projected(drive, torch.eye(64)[None]), (uncut.mT, uncut[:, -1]))


def test_leaks_are_spread_geometrically():
    leak = EchoStateNetwork(units=5, density=1, leak=[0.01, 0.81]).leak
    close(leak.sort().values, torch.tensor([0.01, 0.03, 0.09, 0.27, 0.81]))

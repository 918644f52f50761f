import networkx as nx
import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from reservoir_ebm.errors import InputError
from reservoir_ebm.reservoirs import (
    TOPOLOGIES,
    EchoStateNetwork,
    LiquidStateMachine,
    blank_weights,
)
from reservoir_ebm.reservoirs.graph import draw_edges

both = pytest.mark.parametrize("kind", [EchoStateNetwork, LiquidStateMachine])


@both
def test_the_defaults_map_one_input_to_256_states(ecg_drive, kind):
    reservoir = kind()
    assert reservoir(ecg_drive(2, 50)).shape == (2, 50, 256)
    assert reservoir(torch.zeros(0, 50, 1)).shape == (0, 50, 256)
    assert reservoir(torch.zeros(2, 0, 1)).shape == (2, 0, 256)


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_every_topology_has_the_density_and_radius_asked_for(topology):
    esn, lsm = EchoStateNetwork(topology=topology), LiquidStateMachine(topology=topology)
    assert torch.equal(esn.edges, lsm.edges)
    for reservoir, radius in [(esn, 0.9), (lsm, 0.7)]:
        matrix = reservoir.recurrent_matrix()
        assert float((matrix != 0).float().mean()) == pytest.approx(0.1, rel=0.05)
        assert not matrix.diagonal().any()
        assert np.abs(np.linalg.eigvals(matrix.numpy())).max() == pytest.approx(radius, rel=1e-4)


def test_topologies_have_their_hallmarks():
    clustering, distance, hub = {}, {}, {}
    for name in TOPOLOGIES:
        links = EchoStateNetwork(units=100, topology=name).recurrent_matrix().numpy() != 0
        graph = nx.DiGraph(links)
        clustering[name], hub[name] = nx.average_clustering(graph), links.sum(1).max()
        distance[name] = nx.average_shortest_path_length(graph)
    assert hub["ring"] == 10
    assert clustering["small_world"] > 3 * clustering["random"]
    assert distance["small_world"] < 0.6 * distance["ring"]
    assert hub["scale_free"] > 1.5 * hub["random"]


def test_one_seed_gives_one_input_map_and_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    esn, lsm = EchoStateNetwork(seed=3), LiquidStateMachine(seed=3, input_scale=1)
    assert torch.equal(esn.input_weights, lsm.input_weights[:, :1])
    assert not torch.equal(esn.input_weights, EchoStateNetwork(seed=4).input_weights)
    assert torch.equal(before, torch.get_rng_state())


@both
def test_loaded_and_edited_weights_reach_the_kernel(ecg_drive, kind):
    drive, stored = ecg_drive(2, 200), kind(units=48, seed=1)
    with blank_weights():
        reservoir = kind(units=48)
    assert len(reservoir.edges) == 0
    assert not torch.equal(reservoir(drive), stored(drive))
    reservoir.load_state_dict(stored.state_dict())
    assert torch.equal(reservoir(drive), stored(drive))
    reservoir.input_weights.zero_()
    assert not reservoir(drive).any()


@both
def test_weights_that_do_not_fit_are_refused(ecg_drive, kind):
    reservoir = kind(units=48)
    with pytest.raises(InputError, match="not a graph of 48 units"):
        reservoir.load_state_dict(reservoir.state_dict() | {"edges": reservoir.edges + 48**2})
    reservoir.bias = torch.zeros(3)
    with pytest.raises(InputError, match=r"bias .* shape \(48,\)"):
        reservoir(ecg_drive(1, 5))


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (EchoStateNetwork, "units", 0),
        (EchoStateNetwork, "units", 10**6),
        (EchoStateNetwork, "inputs", 1.5),
        (EchoStateNetwork, "density", 1e-9),
        (EchoStateNetwork, "topology", "grid"),
        (EchoStateNetwork, "spectral_radius", float("nan")),
        (EchoStateNetwork, "leak", 0),
        (EchoStateNetwork, "leak", [0.8, 0.1]),
        (EchoStateNetwork, "leak", "0.1"),
        (EchoStateNetwork, "activation", "relu"),
        (EchoStateNetwork, "seed", -1),
        (LiquidStateMachine, "excitatory", 80),
        (LiquidStateMachine, "tau_membrane", [1, 2, 3]),
        (LiquidStateMachine, "refractory", -1),
        (LiquidStateMachine, "output", "volts"),
    ],
)
def test_a_bad_setting_is_named(kind, name, value):
    with pytest.raises(InputError, match=name):
        kind(**{name: value})


@both
def test_a_bad_drive_or_matrix_is_refused(kind):
    reservoir = kind(units=32)
    for drive in (torch.zeros(2, 9), torch.zeros(2, 9, 3), np.zeros((2, 9, 1), complex)):
        with pytest.raises(InputError, match=r"\(batch, time, 1\)"):
            reservoir(drive)
    with pytest.raises(InputError, match="NaN"):
        reservoir(torch.full((1, 9, 1), torch.nan))
    with pytest.raises(InputError, match=r"\(32, k\)"):
        reservoir.project(torch.zeros(1, 9, 1), torch.zeros(31, 4))
    for shape in [(32, 4), (1, 31, 4), (2, 32, 4), (0, 32, 4)]:
        with pytest.raises(InputError, match=r"\(parts, 32, k\), where parts divides the batch"):
            reservoir.run_projected(torch.zeros(3, 9, 1), torch.zeros(shape))


@pytest.mark.parametrize(("units", "density"), [(1, 0.5), (2, 0.9), (5, 1), (30, 0.01), (200, 0.1)])
@pytest.mark.parametrize("seed", [0, 7, 2**40])
def test_a_random_graph_is_the_one_that_networkx_draws(units, density, seed):
    graph = nx.fast_gnp_random_graph(units, density, seed=seed, directed=True)
    expected = sorted(target * units + source for source, target in graph.edges)
    assert draw_edges("random", units, density, seed).tolist() == expected


@both
@pytest.mark.parametrize("form", [torch.clone, np.asarray, csr_array, torch.Tensor.to_sparse])
def test_a_users_own_weights_are_used_as_given(ecg_drive, kind, form):
    drawn, drive = kind(inputs=2, units=40, bias=0.8, seed=5), ecg_drive(2, 80, 2)
    matrices = map(form, (drawn.recurrent_matrix(), drawn.input_weights))
    assert torch.equal(kind.from_weights(*matrices, bias=drawn.bias)(drive), drawn(drive))


@pytest.mark.parametrize(
    ("recurrent", "options", "cause"),
    [
        (np.eye(3)[:2], {}, r"\(units, units\)"),
        (np.eye(4), {}, r"give it shape \(4, 1\)"),
        (np.eye(3) + np.nan, {}, "recurrent holds NaN"),
        (np.eye(3), {"spectral_radius": 0.5}, "used as given"),
    ],
)
def test_own_weights_that_do_not_fit_are_refused(recurrent, options, cause):
    with pytest.raises(InputError, match=cause):
        EchoStateNetwork.from_weights(recurrent, np.ones((3, 1)), **options)

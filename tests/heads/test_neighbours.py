"""The search and the two heads that share it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.signal import lfilter
from sleepecg import detect_heartbeats

import reservoir_ebm
from reservoir_ebm.core.spans import mask_of
from reservoir_ebm.evaluation.baselines import linear
from reservoir_ebm.heads import MemoryHead, StateSpaceHead, Strip
from reservoir_ebm.heads.neighbours.context import FULL
from reservoir_ebm.heads.neighbours.search import search
from reservoir_ebm.reservoirs import EchoStateNetwork
from reservoir_ebm.zoo.catalogue import MODELS


def plain_search(keys, weights, start, stop, scales, reach, counts):
    """The module's docstring, one shift at a time, for a gap far from the strip's ends."""
    tolerance, shifts = 0.3 + 0.04 * (stop - start), np.arange(-reach, reach + 1)
    stretches = np.arange(-int(2 * tolerance), int(2 * tolerance) + 1)

    def distance(end, anchor, shift):
        return np.sum((scales[end] * (keys[end, :, anchor + shift] - keys[end, :, anchor])) ** 2)

    costs, best = np.empty((3, len(shifts))), []
    for at, shift in enumerate(shifts):
        left, right = distance(0, start, shift), distance(1, stop, shift)
        both = [
            (left + distance(1, stop, shift + u)) * (1 + (u / tolerance) ** 2) for u in stretches
        ]
        measured = weights[start + shift + 1 : stop + shift].mean() + 0.02
        costs[:, at] = min(both), left + 0.05 * right, right + 0.05 * left
        costs[:, at] *= (1 + abs(shift) / (2 * reach)) / measured**3
        best.append(stretches[np.argmin(both)])
    chosen = []
    for kind, (cost, count) in enumerate(zip(costs, counts, strict=True)):
        chosen += [
            [shifts[at], shifts[at] + best[at] * (kind == 0)]
            for at in cost.argsort()
            if abs(shifts[at]) > 12
            and cost[at] == cost[max(at - 4, 0) : at + 5].min()
            and all(max(abs(a - shifts[at]), abs(b - a)) > 4 for a, b in chosen)
        ][:count]
    return chosen


def test_the_search_agrees_with_a_plain_one():
    rng = np.random.default_rng(0)
    keys = lfilter([1], [1, -0.9], rng.normal(size=(2, 2, 8, 2400))).astype("f")
    weights = np.repeat(rng.choice([1, 1, 1, 0.6, 0], (2, 120)), 20, 1)
    totals = np.pad((FULL * weights).round().cumsum(1), ((0, 0), (1, 0))).astype(np.int32)
    anchors, leads = np.array([[1000, 1060], [900, 904], [1500, 1630]]), np.array([0, 1, 1])
    scales, counts = rng.uniform(0.5, 2, (3, 2, 8)).astype("f"), np.array([6, 3, 4])
    shifts, found = search(keys, totals, leads, anchors, scales, 500, counts)
    assert found.all()
    for gap, lead in enumerate(leads):
        given = keys[:, lead], weights[lead], *anchors[gap], scales[gap]
        assert shifts[gap].tolist() == plain_search(*given, 500, counts)


def test_the_search_finds_planted_matches_beside_a_strips_end():
    keys = np.random.default_rng(0).normal(size=(2, 1, 8, 3000)).astype("f")
    for end, anchor, shifts in [(0, 40, [2500, 300]), (1, 100, [2502, 700])]:
        keys[end, 0, :, np.add(anchor, shifts)] = keys[end, 0, :, anchor]
    totals, scales = FULL * np.arange(3001, dtype=np.int32)[None], np.ones((1, 2, 8), "f")
    given = np.zeros(1, int), np.array([[40, 100]]), scales, 2600, np.ones(3, int)
    assert search(keys, totals, *given)[0].tolist() == [[[2500, 2502], [300, 300], [700, 700]]]


@pytest.fixture(scope="module")
def hidden_beats(heartbeat):
    truth = heartbeat[:43200]
    gaps = detect_heartbeats(truth, 360)[5:-5:8, None] + np.array([-36, 36])
    return truth, np.where(mask_of(gaps, len(truth)), np.nan, truth)


@pytest.mark.parametrize("name", MODELS)
def test_a_hidden_beat_comes_back_and_has_less_energy_than_wrong_ones(name, hidden_beats):
    model, (truth, damaged) = reservoir_ebm.load(name), hidden_beats
    result, line = model.impute(damaged, 360), linear(damaged, 360)
    assert np.abs(result.estimate - truth).sum() < 0.8 * np.abs(line - truth).sum()
    right, *wrongs = model.energy(damaged, 360, [truth, line, np.roll(truth, 24), -truth])
    for wrong in wrongs:
        assert (right < wrong).double().mean() > 0.8


@pytest.mark.parametrize("kind", [MemoryHead, StateSpaceHead])
def test_training_lowers_the_error_and_shapes_the_energy(kind, hidden_beats):
    torch.manual_seed(0)
    (truth, damaged), head = hidden_beats, kind(rank=8, hidden=8, candidates=(8, 2, 2))
    strips, reservoir = [Strip.of(damaged, 360)], EchoStateNetwork(inputs=2, units=32)
    head.start(reservoir, [(strips, [truth])])
    features, optimizer = head.encode(reservoir, strips), torch.optim.Adam(head.parameters(), 4e-3)
    history = []
    for _ in range(12):
        terms = head.losses(features, [truth], torch.Generator().manual_seed(0))
        optimizer.zero_grad()
        terms["loss"].backward()
        optimizer.step()
        history.append([terms["crps"].item(), terms["contrastive"].item()])
    assert history[-1][0] < 0.9 * history[0][0]
    assert all(weight.grad is not None for weight in head.parameters())
    for trained, quick in zip(head.complete(features), head.fill(reservoir, strips), strict=True):
        np.testing.assert_allclose(trained.values, quick.values, atol=2e-3)


def test_the_state_is_the_filter_of_the_docstring():
    head, reservoir = StateSpaceHead(decays=(0, 0.8)), EchoStateNetwork(inputs=2, units=16)
    generator = torch.Generator().manual_seed(0)
    head.basis = torch.randn(2, 16, 2, 5, generator=generator)
    drive = torch.randn(2, 3, 50, 2, generator=generator)
    for way, state in enumerate(head.read(reservoir, drive)):
        entered = np.einsum("ltu,udn->dltn", reservoir(drive[way]), head.basis[way])
        wanted = entered[0] + lfilter([0.2], [1, -0.8], entered[1], 1, 0.8 * entered[1][:, :1])[0]
        np.testing.assert_allclose(state, wanted, atol=1e-4)


@pytest.mark.parametrize("name", ["default", "esn_tanh_pca"])
def test_leads_filled_together_are_filled_as_if_alone(name, heartbeat, hide):
    model = reservoir_ebm.load(name).module
    strips = [
        Strip.of(hide(heartbeat[first : first + 3600], *gaps), 360.0)
        for first, gaps in [(0, [(0, 50), (2000, 2300)]), (9000, [(3400, 3600)])]
    ]
    alone = [done for strip in strips for done in model.head.fill(model.reservoir, [strip])]
    for one, other in zip(alone, model.head.fill(model.reservoir, strips), strict=True):
        np.testing.assert_allclose(one.values, other.values, atol=2e-3)
        assert len(one.members) == len(one.weights) == len(one.shifts) == model.head.members


@pytest.mark.parametrize("name", MODELS)
def test_the_size_of_a_piece_does_not_change_a_fill(name, heartbeat, hide):
    model, margin = reservoir_ebm.load(name).module, 70 * 360
    gaps = [(at, at + 200) for at in range(40000, 50000, 1700)]
    whole = Strip.of(hide(heartbeat[:90000], *gaps), 360.0)
    for gap, done in zip(whole.gaps, model.head.fill(model.reservoir, [whole]), strict=True):
        part = slice(gap[0] - margin, gap[1] + margin)
        cut = {"values": whole.values[part], "source": whole.source[part], "offset": part.start}
        piece = replace(whole, gaps=gap[None] - part.start, **cut)
        (again,) = model.head.fill(model.reservoir, [piece])
        np.testing.assert_allclose(again.values, done.values, atol=2e-3)


def test_too_few_members_are_refused():
    with pytest.raises(ValueError, match=r"head\.members"):
        MemoryHead(members=1)

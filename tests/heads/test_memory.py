import numpy as np
import pytest
import torch

from reservoir_ebm.heads import MemoryHead, Strip
from reservoir_ebm.heads.analogs.context import FULL
from reservoir_ebm.heads.analogs.copies import Tape
from reservoir_ebm.heads.analogs.ridge import ridge_mixing
from reservoir_ebm.heads.memory.search import search
from reservoir_ebm.heads.strip import BRIDGED, FILLED, MEASURED


def test_the_search_finds_planted_matches_in_each_lead():
    keys, size = np.random.default_rng(0).normal(size=(2, 2, 8, 3000)).astype("f"), 3000
    anchors, planted = np.array([[1500, 1560], [40, 100]]), [(-1100, -1098), (2500, 2500)]
    for lead, ((start, stop), (left, right)) in enumerate(zip(anchors, planted, strict=True)):
        ahead, behind = keys[0, lead], keys[1, lead, :, ::-1]
        ahead[:, start + left], behind[:, stop + right] = ahead[:, start], behind[:, stop]
        ahead[:, start + 300], behind[:, stop + 700] = ahead[:, start], behind[:, stop]
    totals = np.tile(FULL * np.arange(size + 1, dtype=np.int32), (2, 1))
    scales, counts = np.ones((2, 2, 8), "f"), np.ones(3, int)
    shifts, found = search(keys, totals, np.arange(2), anchors, scales, 2600, counts)
    assert found.all()
    assert shifts.tolist() == [[list(both), [300, 300], [700, 700]] for both in planted]


def test_a_tape_reads_a_parabola_exactly_and_is_level_past_its_ends():
    values = np.array([np.arange(20.0) ** 2, -np.arange(20.0)])
    source = np.tile(np.where(np.arange(20) == 8, FILLED, MEASURED).astype(np.uint8), (2, 1))
    places, along = np.array([[5.0, 6, 30]] * 2), np.array([[0, 1, 1.0]] * 2)
    shifts = torch.tensor([[[0.25, 1.75]]] * 2, dtype=torch.float64, requires_grad=True)
    read, sources = Tape(values, source).read(places, along, shifts, np.arange(2))
    np.testing.assert_allclose(read.detach()[:, 0], [[5.25**2, 7.75**2, 361], [-5.25, -7.75, -19]])
    assert sources[0, 0].tolist() == [MEASURED, FILLED, BRIDGED]
    read[0, 0, :2].sum().backward()
    np.testing.assert_allclose(shifts.grad[0, 0], [2 * 5.25, 2 * 7.75])


def test_the_ridge_removes_what_the_mismatch_explains():
    mismatch = torch.randn(1, 30, 3, generator=torch.Generator().manual_seed(0))
    contents, shares = 5 + mismatch @ torch.tensor([[1.0], [-2], [3]]), torch.full((1, 30), 1 / 30)
    mixing = ridge_mixing(mismatch, shares, torch.tensor(1e-4), torch.tensor(1.0), kept=4)
    np.testing.assert_allclose((mixing @ contents).ravel(), [5] * 4, atol=0.02)


def test_leads_filled_together_are_filled_as_if_alone(default_model, heartbeat, hide):
    head, reservoir = default_model.model.head, default_model.model.reservoir
    strips = [
        Strip.of(hide(heartbeat[first : first + 3600], *gaps), 360.0)
        for first, gaps in [(0, [(0, 50), (2000, 2300)]), (9000, [(3400, 3600)])]
    ]
    alone = [done for strip in strips for done in head.fill(reservoir, [strip])]
    for one, other in zip(alone, head.fill(reservoir, strips), strict=True):
        np.testing.assert_allclose(one.values, other.values, atol=2e-3)
        assert len(one.members) == head.members


def test_too_few_members_are_refused():
    with pytest.raises(ValueError, match=r"head\.members"):
        MemoryHead(members=1)

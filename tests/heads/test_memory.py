import numpy as np
import pytest

from reservoir_ebm.heads import MemoryHead, Strip
from reservoir_ebm.heads.memory.context import FULL
from reservoir_ebm.heads.memory.search import search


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

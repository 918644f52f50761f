"""The draws between two sure beats, against a plain count of every way to place them."""

from itertools import combinations, pairwise

import numpy as np
import pytest

from reservoir_ebm.beats import lattice
from reservoir_ebm.beats.pooling import SHORTEST

LONGEST, POSSIBLE = 40, (15, 22, 31, 47, 52, 70)


def weight_of(beats, size, odds, weights):
    lengths = [min(later - earlier, LONGEST) for earlier, later in pairwise([0, *beats, size])]
    roles = [lattice.FIRST, *[lattice.MIDDLE] * (len(beats) - 1), lattice.LAST]
    return weights[roles if beats else [lattice.DIRECT], lengths].prod() * odds[list(beats)].prod()


@pytest.mark.parametrize("seed", range(4))
def test_the_total_and_the_draws_are_those_of_all_ways(seed):
    rng, size = np.random.default_rng(seed), 90
    weights = rng.uniform(0.2, 1, (4, LONGEST + 1)).astype(np.float32)
    weights[:, :SHORTEST] = 0
    odds = np.zeros(size + 1, np.float32)
    odds[list(POSSIBLE)] = rng.uniform(0.3, 4, len(POSSIBLE))
    ways = [way for count in range(7) for way in combinations(POSSIBLE, count)]
    each = np.array([weight_of(way, size, odds, weights) for way in ways])

    spans = np.array([[0, size], [size, 2 * size]])
    draws, edges, totals = lattice.draw(spans, np.r_[odds, odds[1:]], np.stack([weights] * 2))
    np.testing.assert_allclose(totals, np.log(each.sum()), rtol=1e-5)
    first, second = draws[:, : edges[1]], draws[:, edges[1] :]
    np.testing.assert_array_equal(first + size, second)
    for frame in POSSIBLE:
        chance = each[[frame in way for way in ways]].sum() / each.sum()
        assert (first == frame).any(1).mean() == pytest.approx(chance, abs=0.12)


def test_hundreds_of_sure_beats_in_one_span_overflow_nothing():
    odds = np.where(np.arange(4001) % 16, 0, 1e6).astype(np.float32)
    weights = np.ones((1, 4, 40), np.float32)
    draws, _, totals = lattice.draw(np.array([[0, 4000]]), odds, weights)
    assert np.isfinite(totals).all()
    assert np.isfinite(draws).sum(1).min() > 180
    assert not (draws[np.isfinite(draws)] % 16).any()

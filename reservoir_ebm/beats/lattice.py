"""Drawing the beats between two sure ones, in proportion to the weight of each way to place them.

A way with beats at frames t₁ … tₖ, in a span from 0 to n, weighs

    first[t₁] odds[t₁] · middle[t₂ - t₁] odds[t₂] · … · odds[tₖ] last[n - tₖ]

and the way with no beat weighs direct[n]. The sums over all ways that reach each frame are taken
forward, and the beats are drawn backward.
"""

from functools import lru_cache

import numpy as np

from reservoir_ebm.beats.pooling import SHORTEST
from reservoir_ebm.core.arrays import Array, Array32, Indices, Spans
from reservoir_ebm.core.compiled import kernel
from reservoir_ebm.core.spans import lengths_of, mask_of

FIRST, MIDDLE, LAST, DIRECT = range(4)
DRAWS = 64
SPREAD = 16  # the first so many draws are spread evenly too
KEYS = 1021  # frames after which `uniforms_at` repeats
MOST = 1e280  # a total weight, short of where float64 ends


def _even_uniforms() -> Array:
    """(beats, DRAWS) from 0 to 1. It is the same for each span, so a span always draws the same."""
    ranks = np.tile(np.arange(SPREAD), (2 * SPREAD, DRAWS // SPREAD, 1))
    parts = (np.roll(np.arange(DRAWS // SPREAD), -1)[:, None] + 0.5) / (DRAWS // SPREAD)
    uniforms: Array = np.random.default_rng(0).permuted(ranks, axis=2) + parts
    return uniforms.reshape(-1, DRAWS) / SPREAD


_UNIFORMS = _even_uniforms()


def uniforms_at(frames: Array | Indices, count: int, seed: int) -> Array:
    """(places, count) from 0 to 1: the same for any lead or piece that asks at the same frame."""
    return _table(count, seed)[np.rint(frames).astype(np.int64) % KEYS]


@lru_cache(2)
def _table(count: int, seed: int) -> Array:
    return np.random.default_rng(seed).random((KEYS, count))


def draw(spans: Spans, odds: Array32, weights: Array32) -> tuple[Array32, Indices, Array]:
    """The draws, (DRAWS, slots); the first slot of each span; and the log of its total weight.

    `odds` are by frame. `weights` (spans, 4, longest) are by length in frames, and their last
    entry serves all longer intervals too. A span's slots hold frames, latest first, then NaN.
    """
    lengths = lengths_of(spans)
    draws = np.full((DRAWS, (lengths // SHORTEST + 2).sum()), np.nan, np.float32)
    edges, totals = np.zeros(len(spans) + 1, np.int64), np.empty(len(spans))
    reached = np.empty(lengths.max(initial=0) + 1)
    backward = np.ascontiguousarray(weights[..., ::-1])
    _draw(spans, odds, backward, _UNIFORMS, reached, draws, edges, totals)
    if (overflowed := totals >= MOST).any():  # so many beats are so sure that less will do
        return draw(spans, np.where(mask_of(spans[overflowed], len(odds)), odds / 2, odds), weights)
    return draws[:, : edges[-1]], edges, np.log(totals)


@kernel
def _draw(
    spans: Spans,
    odds: Array32,
    backward: Array32,
    uniforms: Array,
    reached: Array,
    draws: Array32,
    edges: Indices,
    totals: Array,
) -> None:
    """`backward` are the weights from the longest interval to the shortest."""
    longest = backward.shape[2] - 1
    for span in range(len(spans)):
        start, size, own = spans[span, 0], spans[span, 1] - spans[span, 0], backward[span]
        overflowed = False
        far = 0.0  # the ways that reach any frame over `longest` ago
        for at in range(size + 1):
            if at > longest:
                far += reached[at - longest - 1]
            role, gain = (LAST, 1.0) if at == size else (MIDDLE, odds[start + at] * (at > 0))
            total = 0.0
            if gain > 0:
                total = own[DIRECT if at == size else FIRST, max(longest - at, 0)]
                total += far * own[role, 0]
                before = reached[max(at - longest, 0) : at]
                steps = own[role, max(longest - at, 0) :]
                for by in range(len(before)):
                    total += before[by] * steps[by]
            reached[at] = min(total * gain, MOST)
            overflowed |= reached[at] == MOST
        totals[span], most = MOST if overflowed else reached[size], 0
        for row in range(0 if overflowed else len(draws)):
            at, count = size, 0
            while at > 0:
                role, gain = (LAST, 1.0) if at == size else (MIDDLE, odds[start + at])
                left, earlier = uniforms[count % len(uniforms), row] * reached[at] / gain, at
                while earlier > 0 and left > 0:
                    earlier -= 1
                    left -= reached[earlier] * own[role, max(longest - at + earlier, 0)]
                if earlier > 0:
                    draws[row, edges[span] + count], count = start + earlier, count + 1
                at = earlier
            most = max(most, count)
        edges[span + 1] = edges[span] + most

"""Packing an ESN's weights in the order in which its kernels read them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.reservoirs.kernels.arrays import LANES, links, padded
from reservoir_ebm.reservoirs.kernels.esn_step import ROWS, SUMS, WINDOW
from reservoir_ebm.reservoirs.kernels.runtime import WIDTH

# By lanes, the sources that are read in one sweep over the units: as many as stay in the cache.
BLOCK = {LANES: 384, 2 * LANES: 272}

Wiring = tuple[NDArray[Any], ...]


def for_side_by_side(
    edges: NDArray[Any], weights: NDArray[Any], dense: NDArray[Any], leak: NDArray[Any], lanes: int
) -> Any:
    """The sources are taken in blocks. Each block lists every unit, in its own order."""
    leak = padded(leak, LANES)
    listed, sources = links(edges, weights, dense, len(leak)), len(leak) + dense.shape[1]
    count, seats = -(-sources // BLOCK[lanes]), SUMS // lanes
    span = -(-sources // count)
    packs = (
        _pack_block(len(leak), seats, *(column[listed[1] // span == block] for column in listed))
        for block in range(count)
    )
    order, lengths, source, weights = map(np.concatenate, zip(*packs, strict=True))
    targets, places = (order * lanes).astype(np.uint32), (source % span * lanes).astype(np.uint16)
    firsts = np.arange(count).repeat(len(leak) // seats) * span
    return (
        firsts,
        targets,
        lengths.cumsum() * seats,
        places,
        padded(weights, 1, 1),
        leak[order[-len(leak) :]],
    )


def for_alone(
    edges: NDArray[Any], weights: NDArray[Any], dense: NDArray[Any], leak: NDArray[Any]
) -> Wiring:
    """The units are taken ROWS registers at a time. Each group slides a window over the sources.

    In a turn, the window opens at the group's first source that is still wanted, and each unit
    takes its next link if that lies inside.
    """
    leak = padded(leak, ROWS * WIDTH)
    target, *rest = links(edges, weights, dense, len(leak))
    source, value = (np.pad(column, (0, 1)) for column in rest)
    degree, past = np.bincount(target, minlength=len(leak)), len(leak) + dense.shape[1]
    link, stop = (ends.reshape(-1, ROWS, WIDTH) for ends in (_starts(degree), degree.cumsum()))
    turns: list[Wiring] = []
    while not turns or (link < stop).any():
        wanted = np.where(link < stop, source[link], past)
        window = wanted.min((1, 2), keepdims=True) % past
        taken = (link < stop) & (wanted < window + WINDOW)
        turns.append((taken.any((1, 2)), window, (wanted - window) * taken, value[link] * taken))
        link += taken
    busy, *columns = (np.stack(column, 1) for column in zip(*turns, strict=True))
    windows, picks, weights = (column[busy] for column in columns)
    return (
        busy.sum(1).cumsum(),
        windows.astype(np.uint32),
        padded(picks.astype(np.uint8).swapaxes(1, 2), 1, 1, 1).view(np.int32),
        padded(weights, 1, 1, 1),
        leak,
    )


def _pack_block(
    size: int, seats: int, target: NDArray[Any], source: NDArray[Any], values: NDArray[Any]
) -> Wiring:
    """The units' order, each group's length, and its sources and weights.

    A group's loop is as long as its longest list of links, so units are ordered by that.
    """
    degree = np.bincount(target, minlength=size)
    order = np.argsort(degree, kind="stable")
    lengths = degree[order[seats - 1 :: seats]]
    group, seat = np.divmod(np.argsort(order)[target], seats)
    turn = _starts(lengths)[group] + np.arange(len(target)) - _starts(degree)[target]
    sources = np.zeros((lengths.sum(), seats), np.int64)
    weights = np.zeros(sources.shape, np.float32)
    sources[turn, seat], weights[turn, seat] = source, values
    return order, lengths, sources, weights


def _starts(lengths: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(lengths.cumsum() - lengths)

"""Packing an ESN's weights in the order in which its kernels read them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.reservoirs.kernels.arrays import padded
from reservoir_ebm.reservoirs.kernels.esn_step import COLUMNS, LANES, ROWS, SUMS, WIDTH, WINDOW

# By lanes, the sources that are read in one sweep over the units: as many as stay in the cache.
BLOCK = {LANES: 384, 2 * LANES: 256}

Links = tuple[
    NDArray[Any], NDArray[Any], NDArray[Any]
]  # targets, sources and weights, sorted by the first two
Wiring = tuple[NDArray[Any], ...]


def for_side_by_side(links: Links, dense: NDArray[Any], leak: NDArray[Any], lanes: int) -> Wiring:
    """The sources are taken in blocks. Each block lists every unit, in its own order."""
    dense, count, seats = padded(dense, LANES, 1), -(-len(leak) // BLOCK[lanes]), SUMS // lanes
    blocks = links[1] * count // len(leak)
    packs = (
        _pack_block(len(dense), seats, *(each[blocks == block] for each in links))
        for block in range(count)
    )
    order, lengths, sources, weights = map(np.concatenate, zip(*packs, strict=True))
    return (
        _places(order * lanes),
        lengths.cumsum() * seats,
        _places(sources * lanes),
        padded(weights, 1, 1),
        dense[order[: len(dense)]].reshape(-1, seats, dense.shape[1]).transpose(0, 2, 1).copy(),
        padded(leak, LANES)[order],
    )


def for_alone(links: Links, dense: NDArray[Any], leak: NDArray[Any]) -> Wiring:
    """The units are taken a register at a time. Each such row slides a window over the sources.

    In a turn, the window opens at the row's first source that is still wanted, and each unit takes
    its next link if that lies inside.
    """
    leak = padded(leak, ROWS * WIDTH)
    size, source, value = len(leak), np.append(links[1], 0), np.append(links[2], np.float32(0))
    degree = np.bincount(links[0], minlength=size)
    link, stop = (each.reshape(-1, ROWS, WIDTH) for each in (_starts(degree), degree.cumsum()))
    turns: list[Wiring] = []
    while not turns or (link < stop).any():
        wanted = np.where(link < stop, source[link], size)
        window = np.minimum(wanted.min(2, keepdims=True) // WIDTH * WIDTH, size - WINDOW)
        taken = wanted < window + WINDOW
        turns.append((taken.any((1, 2)), window, (wanted - window) * taken, value[link] * taken))
        link += taken
    busy, *columns = (np.stack(each, 1) for each in zip(*turns, strict=True))
    windows, picks, weights = (each[busy] for each in columns)
    return (
        busy.sum(1).cumsum(),
        _places(windows),
        padded(picks.astype(np.uint8).swapaxes(1, 2), 1, 1, 1).view(np.int32),
        padded(weights, 1, 1, 1),
        padded(dense.T, 1, size),
        leak,
    )


def paired(matrices: NDArray[Any]) -> NDArray[Any]:
    """(1 or 2, units, k) -> (k / COLUMNS, units, COLUMNS, 2): for the even lanes and the odd."""
    whole = padded(matrices, 1, LANES, COLUMNS)
    blocks = whole.reshape(*whole.shape[:2], -1, COLUMNS).transpose(0, 2, 1, 3)
    pairs = np.empty((*blocks.shape[1:], 2), np.float32)
    pairs[..., 0], pairs[..., 1] = blocks[0], blocks[-1]
    return pairs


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


def _places(positions: NDArray[Any]) -> NDArray[Any]:
    """As `gather` takes them."""
    return np.asarray(positions // 2, np.uint16)

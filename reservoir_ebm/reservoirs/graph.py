"""Who connects to whom."""

import math
import random

import numpy as np
from numpy.typing import NDArray

TOPOLOGIES = ("random", "ring", "small_world", "scale_free")
REWIRED = 0.1  # the share of a ring's links that a small world moves


def draw_edges(topology: str, units: int, density: float, seed: int) -> NDArray[np.int32]:
    """The sorted positions, `target * units + source`, of a graph's connections.

    Every topology connects about `density` of the ordered pairs, and no unit to itself.
    All but `random` link both ways.
    """
    if topology == "random" or units < 3:
        return _erdos_renyi(units, density, seed)
    import networkx as nx  # slow to import

    degree = density * (units - 1)
    if topology == "scale_free":
        # Each newcomer brings m links, m (units - m) in all: solve that for the wanted degree.
        links = (units - math.sqrt(max(units**2 - 2 * units * degree, 0))) / 2
        graph = nx.barabasi_albert_graph(units, max(round(links), 1), seed=seed)
    else:
        neighbours = min(2 * max(round(degree / 2), 1), units)
        rewired = REWIRED if topology == "small_world" else 0.0
        graph = nx.watts_strogatz_graph(units, neighbours, rewired, seed=seed)
    adjacency = nx.to_numpy_array(graph, range(units), np.dtype(bool))
    return np.flatnonzero(adjacency.T).astype(np.int32)


def _erdos_renyi(units: int, density: float, seed: int) -> NDArray[np.int32]:
    """Batagelj and Brandes' method: step through each triangle of the matrix in geometric jumps.

    It draws on Python's generator as networkx does, so a seed gives networkx's graph.
    """
    if density == 1:
        return np.flatnonzero(~np.eye(units, dtype=bool)).astype(np.int32)
    *key, position = random.Random(seed).getstate()[1]
    twister = np.random.RandomState(0)  # the same generator, but it fills arrays
    twister.set_state({"bit_generator": "MT19937", "state": {"key": key, "pos": position}})
    pairs, jumps = units * (units - 1) // 2, np.zeros(0, np.int64)
    firsts = np.arange(units).cumsum() - np.arange(units)  # of each row of a triangle
    triangles = []
    for _ in range(2):
        while jumps.sum() <= pairs:
            misses = np.log(1 - twister.random_sample(int(pairs * density) + 64))
            misses /= min(math.log(1 - density), -1e-300)
            jumps = np.r_[jumps, 1 + np.minimum(misses, pairs).astype(np.int64)]
        places = jumps.cumsum() - 1
        places = places[places < pairs]
        jumps = jumps[len(places) + 1 :]  # one jump is spent on leaving the triangle
        rows = np.searchsorted(firsts, places, side="right") - 1
        triangles.append((rows, places - firsts[rows]))
    (high, low), (source, target) = triangles
    return np.sort(np.r_[high * units + low, target * units + source]).astype(np.int32)

"""Who connects to whom."""

import math

import numpy as np
from numpy.typing import NDArray

TOPOLOGIES = ("random", "ring", "small_world", "scale_free")
REWIRED = 0.1  # the share of a ring's links that a small world moves


def draw_edges(topology: str, units: int, density: float, seed: int) -> NDArray[np.int32]:
    """The sorted positions, `target * units + source`, of a graph's connections.

    Every topology connects about `density` of the ordered pairs, and no unit to itself.
    All but `random` link both ways.
    """
    import networkx as nx  # slow to import, and a loaded checkpoint has no use for it

    degree = density * (units - 1)
    if topology == "random" or units < 3:
        graph = nx.fast_gnp_random_graph(units, density, seed=seed, directed=True)
    elif topology == "scale_free":
        # Each newcomer brings m links, m (units - m) in all: solve that for the wanted degree.
        links = (units - math.sqrt(max(units**2 - 2 * units * degree, 0))) / 2
        graph = nx.barabasi_albert_graph(units, max(round(links), 1), seed=seed)
    else:
        neighbours = min(2 * max(round(degree / 2), 1), units)
        rewired = REWIRED if topology == "small_world" else 0.0
        graph = nx.watts_strogatz_graph(units, neighbours, rewired, seed=seed)
    return np.flatnonzero(nx.to_numpy_array(graph, range(units), dtype=bool).T).astype(np.int32)

"""Intact signal to train and test on, its splits, and the damage that is done to it.

`conf/` and stored runs use the names below, which stay when files move.
"""

from reservoir_ebm.datasets.noise import Noise
from reservoir_ebm.datasets.public import demo, nsrdb
from reservoir_ebm.datasets.segments import Segment, read_segments
from reservoir_ebm.datasets.splits import Split
from reservoir_ebm.datasets.trials import from_trials, read_trials

__all__ = [
    "Noise",
    "Segment",
    "Split",
    "demo",
    "from_trials",
    "nsrdb",
    "read_segments",
    "read_trials",
]

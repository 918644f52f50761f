"""Intact signal to train and test on, its splits, and the damage that is done to it.

`conf/` and stored runs use the names below, which stay when files move.
"""

from reservoir_ebm.datasets.noise import Noise
from reservoir_ebm.datasets.public import demo, nsrdb
from reservoir_ebm.datasets.segments import Segment, read_segments
from reservoir_ebm.datasets.splits import Split

__all__ = ["Noise", "Segment", "Split", "demo", "nsrdb", "read_segments"]

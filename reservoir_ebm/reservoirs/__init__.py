"""Fixed recurrent networks that turn a signal into a sequence of states."""

from reservoir_ebm.reservoirs.base import Reservoir
from reservoir_ebm.reservoirs.compose import Parallel, Series
from reservoir_ebm.reservoirs.delay import DelayLine
from reservoir_ebm.reservoirs.esn import EchoStateNetwork
from reservoir_ebm.reservoirs.features import hilbert_features, principal_axes
from reservoir_ebm.reservoirs.graph import TOPOLOGIES
from reservoir_ebm.reservoirs.lsm import LiquidStateMachine, level_crossings
from reservoir_ebm.reservoirs.network import blank_weights
from reservoir_ebm.reservoirs.readout import RidgeReadout

__all__ = [
    "TOPOLOGIES",
    "DelayLine",
    "EchoStateNetwork",
    "LiquidStateMachine",
    "Parallel",
    "Reservoir",
    "RidgeReadout",
    "Series",
    "blank_weights",
    "hilbert_features",
    "level_crossings",
    "principal_axes",
]

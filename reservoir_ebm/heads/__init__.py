"""Trained energy heads. Any head fits any reservoir."""

from reservoir_ebm.heads.base import Head
from reservoir_ebm.heads.memory import MemoryHead
from reservoir_ebm.heads.observers.head import ObserverHead
from reservoir_ebm.heads.state_space import StateSpaceHead
from reservoir_ebm.heads.strip import Completion, Strip

__all__ = ["Completion", "Head", "MemoryHead", "ObserverHead", "StateSpaceHead", "Strip"]

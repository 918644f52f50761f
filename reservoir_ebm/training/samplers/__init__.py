"""From segments to batches of examples. `conf/` and stored runs use the names below."""

from reservoir_ebm.training.samplers.episodes import EpisodeSampler
from reservoir_ebm.training.samplers.windows import WindowSampler

__all__ = ["EpisodeSampler", "WindowSampler"]

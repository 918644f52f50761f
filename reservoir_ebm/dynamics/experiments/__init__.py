"""The experiments that conf/dynamics names, one a module."""

from reservoir_ebm.dynamics.experiments.base import Experiment, Recipe, Runs, SampledRecipe
from reservoir_ebm.dynamics.experiments.central_limit import CentralLimit
from reservoir_ebm.dynamics.experiments.comparison import Comparison
from reservoir_ebm.dynamics.experiments.embedding import Embedding
from reservoir_ebm.dynamics.experiments.forecast import Forecast
from reservoir_ebm.dynamics.experiments.multi_synchronisation import MultiSynchronisation
from reservoir_ebm.dynamics.experiments.noise import NoisyObservations
from reservoir_ebm.dynamics.experiments.paper import PaperEmbedding

__all__ = [
    "CentralLimit",
    "Comparison",
    "Embedding",
    "Experiment",
    "Forecast",
    "MultiSynchronisation",
    "NoisyObservations",
    "PaperEmbedding",
    "Recipe",
    "Runs",
    "SampledRecipe",
]

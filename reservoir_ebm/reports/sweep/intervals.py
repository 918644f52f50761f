"""A setting's metrics, as means over seeds, with 95% intervals that count patients and seeds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy import stats

from reservoir_ebm.evaluation.metrics import auroc, half_width
from reservoir_ebm.reports.sweep.settings import Setting

MOST_CLUSTERS = 40  # more patients than this are left out in groups
SHORTEST_BLOCK_S, MOST_BLOCKS = 5.0, 16  # one patient's record is left out in stretches


def _ratio(error: np.ndarray, rival: np.ndarray) -> float:
    return float(error.mean() / rival.mean())


def _auroc(error: np.ndarray, risk: np.ndarray) -> float:
    return auroc(error, risk) if np.ptp(risk) else np.nan


def _spearman(error: np.ndarray, risk: np.ndarray) -> float:
    return stats.spearmanr(risk, error).statistic if np.ptp(risk) and np.ptp(error) else np.nan


Metric = Callable[[np.ndarray, np.ndarray], float]  # of the windows' errors and one other column
METRICS: dict[str, tuple[Metric, str]] = {
    "mae": (lambda error, _: error.mean(), "mae"),
    "ratio": (_ratio, "mae_linear"),
    "ratio_template": (_ratio, "mae_template"),
    "ratio_untrained": (_ratio, "mae_untrained"),
    "spearman": (_spearman, "risk"),
    "auroc": (_auroc, "risk"),
    "auroc_energy": (_auroc, "energy"),
    "auroc_scale": (_auroc, "gain"),
}
# The other metrics are positive, and taken in logs.
LIMITS: dict[Metric, tuple[float, float]] = {_auroc: (0, 1), _spearman: (-1, 1)}


@dataclass(frozen=True)
class Estimate:
    """`low` and `high` are NaN where there is too little data for an interval."""

    value: float
    low: float
    high: float

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


@dataclass(frozen=True)
class Clusters:
    """The units that count as independent: patients or, with only one, stretches of time."""

    patients: tuple[str, ...]
    block_s: float = 0.0
    blocks: tuple[int, ...] = ()

    @classmethod
    def of(cls, *settings: Setting) -> "Clusters":
        tables = [run.windows for setting in settings for run in setting.runs]
        patients = tuple(sorted({name for table in tables for name in table.patient.unique()}))
        if len(patients) > 1:
            return cls(patients)
        starts, block_s = np.concatenate([table.start_s for table in tables]), SHORTEST_BLOCK_S
        while len(blocks := np.unique(starts // block_s)) > MOST_BLOCKS:
            block_s *= 2
        return cls(patients, block_s, tuple(blocks.astype(int).tolist()))

    def __len__(self) -> int:
        return len(self.blocks) or min(len(self.patients), MOST_CLUSTERS)

    def labels(self, windows: pd.DataFrame) -> np.ndarray:
        if self.blocks:
            return np.asarray(np.searchsorted(self.blocks, windows.start_s // self.block_s))
        return np.searchsorted(self.patients, np.asarray(windows.patient, str)) % MOST_CLUSTERS


def estimate(setting: Setting, metric: str) -> Estimate:
    """One of `METRICS`, for one setting."""
    seeds, left_out = _resampled(setting, metric, Clusters.of(setting))
    value = float(seeds.mean())
    reach = half_width(left_out, seeds)
    if limits := LIMITS.get(METRICS[metric][0]):
        return Estimate(value, *np.clip([value - reach, value + reach], *limits).tolist())
    factor = float(np.exp(reach / value)) if value else np.nan
    return Estimate(value, value / factor, value * factor)


def difference(a: Setting, b: Setting, metric: str) -> Estimate:
    """`a` less `b`, paired by patient and, where both have the same ones, by seed."""
    clusters = Clusters.of(a, b)
    (seeds_a, out_a), (seeds_b, out_b) = (_resampled(each, metric, clusters) for each in (a, b))
    paired = [run.seeds for run in a.runs] == [run.seeds for run in b.runs]
    seeds = [seeds_a - seeds_b] if paired else [seeds_a, seeds_b]
    value = float(seeds_a.mean() - seeds_b.mean())
    reach = half_width(out_a - out_b, *seeds)
    low, high = LIMITS.get(METRICS[metric][0], (0, np.inf))
    ends = np.clip([value - reach, value + reach], low - high, high - low)
    return Estimate(value, *ends.tolist())


@lru_cache(maxsize=256)
def _resampled(setting: Setting, metric: str, clusters: Clusters) -> tuple[np.ndarray, np.ndarray]:
    """The metric for each seed; and its mean over seeds, without each cluster in turn.

    A run that was scored on one cluster alone is left out with it.
    """
    function, other = METRICS[metric]
    values = np.ma.masked_all((len(setting.runs), 1 + len(clusters)))
    for row, run in enumerate(setting.runs):
        columns = run.windows[["mae", other]].to_numpy().T
        labels = clusters.labels(run.windows)
        for at, dropped in enumerate(range(-1, len(clusters))):
            if (kept := labels != dropped).any():
                with np.errstate(divide="ignore", invalid="ignore"):
                    values[row, at] = function(*columns[:, kept])
    return values[:, 0].filled(np.nan), values[:, 1:].mean(0).filled(np.nan)

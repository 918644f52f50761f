"""95% intervals that count patients and seeds, not windows.

A figure is the mean over seeds. Its variance is the jackknife's, leaving out one patient at a
time, plus that of the mean over seeds. Student's t has Welch and Satterthwaite's degrees of
freedom, so four patients or three seeds give an interval as wide as they deserve.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy import stats

from reservoir_ebm.evaluation.metrics import auroc
from reservoir_ebm.evaluation.study_settings import Setting

LEVEL = 0.95
MOST_CLUSTERS = 40  # more patients than this are left out in groups
SHORTEST_BLOCK_S, MOST_BLOCKS = 5.0, 16  # one patient's record is left out in stretches

Figure = Callable[[np.ndarray, np.ndarray, np.ndarray], float]
FIGURES: dict[str, Figure] = {
    "mae": lambda error, line, risk: error.mean(),
    "ratio": lambda error, line, risk: error.mean() / line.mean(),
    "auroc": lambda error, line, risk: auroc(error, risk) if np.ptp(risk) else np.nan,
    "spearman": lambda error, line, risk: (
        stats.spearmanr(risk, error).statistic if np.ptp(risk) and np.ptp(error) else np.nan
    ),
}
LIMITS = {"auroc": (0, 1), "spearman": (-1, 1)}  # the others are positive, and taken in logs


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
            return np.searchsorted(self.blocks, windows.start_s // self.block_s)
        return pd.Index(self.patients).get_indexer(windows.patient) % MOST_CLUSTERS


def estimate(setting: Setting, figure: str) -> Estimate:
    """One of `FIGURES`, for one setting."""
    seeds, left_out = _resampled(setting, figure, Clusters.of(setting))
    value = float(seeds.mean())
    reach = _reach([_jackknife(left_out), _between(seeds)])
    if figure in LIMITS:
        return Estimate(value, *np.clip([value - reach, value + reach], *LIMITS[figure]).tolist())
    factor = float(np.exp(reach / value)) if value else np.nan
    return Estimate(value, value / factor, value * factor)


def difference(a: Setting, b: Setting, figure: str) -> Estimate:
    """`a` less `b`, paired by patient and, where both have the same ones, by seed."""
    clusters = Clusters.of(a, b)
    (seeds_a, out_a), (seeds_b, out_b) = (_resampled(each, figure, clusters) for each in (a, b))
    paired = [run.seeds for run in a.runs] == [run.seeds for run in b.runs]
    seeds = [seeds_a - seeds_b] if paired else [seeds_a, seeds_b]
    value = float(seeds_a.mean() - seeds_b.mean())
    reach = _reach([_jackknife(out_a - out_b), *map(_between, seeds)])
    return Estimate(value, value - reach, value + reach)


@lru_cache(maxsize=256)
def _resampled(setting: Setting, figure: str, clusters: Clusters) -> tuple[np.ndarray, np.ndarray]:
    """The figure for each seed; and its mean over seeds, without each cluster in turn."""
    values = np.full((len(setting.runs), 1 + len(clusters)), np.nan)
    for row, run in zip(values, setting.runs, strict=True):
        columns = run.windows[["mae", "mae_linear", "risk"]].to_numpy().T
        labels = clusters.labels(run.windows)
        for at, dropped in enumerate(range(-1, len(clusters))):
            if (kept := labels != dropped).any():
                with np.errstate(divide="ignore", invalid="ignore"):
                    row[at] = FIGURES[figure](*columns[:, kept])
    return values[:, 0], values[:, 1:].mean(0)


def _jackknife(left_out: np.ndarray) -> tuple[float, int]:
    return (len(left_out) - 1) * float(left_out.var()), len(left_out) - 1


def _between(seeds: np.ndarray) -> tuple[float, int]:
    return (float(seeds.var(ddof=1)) / len(seeds), len(seeds) - 1) if len(seeds) > 1 else (0, 0)


def _reach(parts: Sequence[tuple[float, int]]) -> float:
    """Half an interval's width, from variances and their degrees of freedom."""
    total = sum(variance for variance, _ in parts)
    if not total > 0:
        return total  # zero or NaN
    freedom = 1 / sum((variance / total) ** 2 / count for variance, count in parts if variance)
    return float(stats.t.ppf((1 + LEVEL) / 2, freedom) * np.sqrt(total))

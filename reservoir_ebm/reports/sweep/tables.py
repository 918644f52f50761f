"""The report's tables. `docs/training.md` gives their columns."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from reservoir_ebm.reports.sweep.intervals import METRICS, Clusters, difference, estimate
from reservoir_ebm.reports.sweep.settings import Setting
from reservoir_ebm.runs.files import BASELINES
from reservoir_ebm.runs.reading import ERRORS, WINDOW

ALL_PAIRS_UP_TO = 24  # settings at one gap; more are each compared with the best
SHARED = {name: column for name, column in BASELINES.items() if column != "mae_untrained"}


def mean_error(setting: Setting) -> float:
    return float(np.mean([run.windows.mae.mean() for run in setting.runs]))


def summary(settings: Sequence[Setting]) -> pd.DataFrame:
    """One row per setting: each metric with its interval, and the baselines' on its windows."""
    rows = []
    for setting in settings:
        row = {"setting": setting.label, **setting.values, "unit": setting.task[1]}
        row |= {"seeds": len(setting.runs), "patients": len(Clusters.of(setting).patients)}
        row["n"] = round(np.mean([len(run.windows) for run in setting.runs]))
        for metric in METRICS:
            row |= estimate(setting, metric).columns(metric)
        for name, column in BASELINES.items():
            row |= estimate(setting.baseline(name), "mae").columns(column)
        rows.append(row)
    return pd.DataFrame(rows)


def with_baselines(rows: pd.DataFrame) -> pd.DataFrame:
    """One task's summary, with rows for the baselines: those of each set of test windows."""
    keys = [rows[column].map("{:.5g}".format) for column in SHARED.values()]
    sets = rows.groupby(keys, sort=False)
    parts = []
    for _, alike in sets:
        first = alike.iloc[0]
        baselines = [
            {"setting": name, "n": first.n, "patients": first.patients, "baseline": True}
            | {f"mae{end}": first[column + end] for end in ("", "_low", "_high")}
            for name, column in SHARED.items()
            if not np.isnan(first[column])
        ]
        part = pd.concat([alike.assign(baseline=False), pd.DataFrame(baselines)])
        parts.append(part.assign(lowest=part.mae == part.mae.min()))
    return pd.concat(parts, ignore_index=True)


def differences(settings: Sequence[Setting]) -> pd.DataFrame:
    """One task's settings against each other and against the baselines, as `a` less `b`."""
    rivals = [
        (setting, rival)
        for setting in settings
        for rival in map(setting.baseline, BASELINES)
        if not np.isnan(mean_error(rival))
    ]
    windows = {setting: _windows(setting) for setting in settings}
    rows = []
    for a, b in [*_pairs(settings), *rivals]:
        mae = difference(a, b, "mae")
        changed = [key for key in a.values if a.values[key] != b.values[key]]
        row: dict[str, Any] = {"gap": a.task[0], "a": a.label, "b": b.label, "unit": a.task[1]}
        row |= {"differs_in": " ".join(changed), "baseline": b not in settings}
        row["same_windows"] = b not in settings or _same(windows[a], windows[b])
        row |= mae.columns("mae") | {"share_of_b": mae.value / (mean_error(b) or np.nan)}
        row["verdict"] = _verdict(mae.low, mae.high, "a lower", "b lower")
        if b in settings:
            ranking = difference(a, b, "auroc")
            row |= ranking.columns("auroc")
            row["auroc_verdict"] = _verdict(ranking.low, ranking.high, "b higher", "a higher")
        rows.append(row)
    return pd.DataFrame(rows)


def pairwise_tests(settings: Sequence[Setting]) -> pd.DataFrame:
    """The paper's Table 2 for one task, over the pairs that met the same windows."""
    windows = {setting: _windows(setting) for setting in settings}
    rows = [
        {"gap": a.task[0], "a": a.label, "b": b.label}
        | _test(windows[a].mae.to_numpy(), windows[b].mae.to_numpy())
        for a, b in _pairs(settings)
        if _same(windows[a], windows[b])
    ]
    table = pd.DataFrame(rows, columns=["gap", "a", "b", "n", "p_raw", "dz", "cliffs_delta"])
    table["p_holm"] = _holm(table.p_raw.astype(float))
    table["sig"] = ["*" * sum(p < level for level in (0.05, 0.01, 0.001)) for p in table.p_holm]
    return table.sort_values("p_raw", kind="stable")


def _holm(p: pd.Series) -> pd.Series:
    """Holm's step-down correction: the k-th smallest of n is multiplied by n - k + 1."""
    return (p.sort_values() * np.arange(len(p), 0, -1)).cummax().clip(upper=1)


def _pairs(settings: Sequence[Setting]) -> Iterator[tuple[Setting, Setting]]:
    """The one with the lower error comes first."""
    ranked = sorted(settings, key=mean_error)
    if len(ranked) <= ALL_PAIRS_UP_TO:
        return combinations(ranked, 2)
    return ((ranked[0], other) for other in ranked[1:])


def _verdict(low: float, high: float, below: str, above: str) -> str:
    if np.isnan(low):
        return "too little data"
    return below if high < 0 else above if low > 0 else "no clear difference"


def _windows(setting: Setting) -> pd.DataFrame:
    """Each window's errors, averaged over seeds."""
    return pd.concat(run.windows for run in setting.runs).groupby(WINDOW)[ERRORS].mean()


def _same(a: pd.DataFrame, b: pd.DataFrame) -> bool:
    """The line's error tells when the same places hold another signal, such as one with noise."""
    return a.index.equals(b.index) and np.allclose(a.mae_linear, b.mae_linear, rtol=1e-3)


def _test(a: np.ndarray, b: np.ndarray) -> dict[str, float]:
    steps = a - b
    spread = steps.std(ddof=1) if len(steps) > 1 else 0
    return {
        "n": len(steps),
        "p_raw": stats.wilcoxon(steps).pvalue if steps.any() else 1.0,
        "dz": steps.mean() / spread if spread else np.nan,
        "cliffs_delta": 2 * stats.mannwhitneyu(a, b).statistic / len(a) / len(b) - 1,
    }

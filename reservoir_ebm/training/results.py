"""What a finished run leaves beside its checkpoints. `docs/training.md` gives the formats."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from reservoir_ebm.evaluation.metrics import auroc
from reservoir_ebm.imputation.model import Model
from reservoir_ebm.runs.files import write_csv
from reservoir_ebm.training.monitor import firing_rate
from reservoir_ebm.training.scores import Scored, table

SHOWN_S = 1.3  # of signal on each side of a gap, in the saved examples
SHOWN_STEPS = 256


def save_results(folder: Path, prefix: str, model: Model, results: list[Scored]) -> dict[str, Any]:
    """Write `windows.csv` and `examples.npz`, and return their figures; all names get `prefix`."""
    rows = table(results)
    write_csv(rows, folder / f"{prefix}windows.csv")
    gaps = [(result, gap) for result in results for gap in result.example.strip.gaps]
    order = np.argsort(rows.mae.to_numpy(), kind="stable")
    arrays: dict[str, Any] = {}
    for name, row in (("best", order[0]), ("median", order[len(order) // 2]), ("worst", order[-1])):
        arrays |= {f"{name}_{key}": value for key, value in _example(*gaps[row]).items()}
    drive = model.head.drive(results[0].example.strip)[:SHOWN_STEPS]
    states = model.reservoir(drive[None])[0]
    np.savez_compressed(
        folder / f"{prefix}examples.npz", drive=drive[:, 0], states=states.half(), **arrays
    )
    with warnings.catch_warnings(action="ignore"):  # of a constant input, which gives NaN
        spearman = float(spearmanr(rows.risk, rows.mae).statistic)
    figures = {
        "n": len(rows),
        **rows[["mae", "mae_linear", "mae_ar2"]].mean().to_dict(),
        "spearman": spearman,
        "auroc": auroc(rows.mae, rows.risk),
        "firing_rate": firing_rate(model, results[:16]),
    }
    return {prefix + name: value for name, value in figures.items()}


def _example(result: Scored, gap: np.ndarray) -> dict[str, Any]:
    example, fs = result.example, result.example.strip.fs
    first = max(0, gap[0] - round(SHOWN_S * fs))
    near = slice(first, gap[1] + round(SHOWN_S * fs))
    curves = {"truth": example.truth, "fill": result.filled} | result.baselines()
    shown = {name: example.level + example.gain * curve[near] for name, curve in curves.items()}
    return shown | {"gap": gap - first, "fs": fs}

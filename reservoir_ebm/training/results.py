"""What a finished run leaves beside its checkpoints. `docs/training.md` gives the formats."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.export import write_csv
from reservoir_ebm.evaluation.metrics import auroc
from reservoir_ebm.imputation.model import Model
from reservoir_ebm.training.scores import Scored, firing_rate, table

SHOWN_STEPS = 256
RATE_EXAMPLES = 16  # on which the firing rate is measured


def save_results(
    folder: Path,
    prefix: str,
    model: Model,
    results: list[Scored],
    untrained: Array,
    patients: Mapping[str, str],
) -> dict[str, Any]:
    """Write `windows.csv` and `examples.npz`, and return their metrics; all names get `prefix`.

    `untrained` has each gap's error before training, and `patients` each record's patient.
    """
    rows = table(results).assign(mae_untrained=untrained)
    write_csv(rows.assign(patient=rows.record.map(patients)), folder / f"{prefix}windows.csv")
    gaps = [(result, at) for result in results for at in range(len(result.completions))]
    order = np.argsort(rows.mae.to_numpy(), kind="stable")
    arrays: dict[str, Any] = {}
    for name, row in (("best", order[0]), ("median", order[len(order) // 2]), ("worst", order[-1])):
        result, at = gaps[row]
        arrays |= {f"{name}_{key}": value for key, value in result.around(at).items()}
    drive = model.head.drive(results[0].example.strip)[:SHOWN_STEPS]
    states = model.reservoir(drive[None])[0]
    np.savez_compressed(
        folder / f"{prefix}examples.npz", drive=drive[:, 0], states=states.half(), **arrays
    )
    with warnings.catch_warnings(action="ignore"):  # of a constant input, which gives NaN
        spearman = float(spearmanr(rows.risk, rows.mae).statistic)
    metrics = {
        "n": len(rows),
        **rows.filter(regex="^mae").mean().to_dict(),
        "spearman": spearman,
        "auroc": auroc(rows.mae, rows.risk),
        "firing_rate": firing_rate(model, results[:RATE_EXAMPLES]),
    }
    return {f"{prefix}{name}": value for name, value in metrics.items()}

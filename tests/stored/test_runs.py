"""What users stored must keep opening. Never regenerate these runs; add a folder per new format."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import reservoir_ebm
from reservoir_ebm.cli import main
from reservoir_ebm.heads import ObserverHead

RUNS = sorted(path.parent for path in Path(__file__).parent.glob("*/*/metrics.json"))


@pytest.mark.parametrize("run", RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")
def test_a_stored_run_still_fills_and_reports(run, tmp_path):
    signal = np.load(run.parent / "synthetic.npy")[:2000]
    signal[1000:1040] = np.nan
    model = reservoir_ebm.load(run / "checkpoints" / "best.ckpt")
    result = model.impute(signal, 100)
    estimate, lower, upper = np.load(run / "fill.npy")
    truth, gap = np.load(run.parent / "synthetic.npy")[1000:1040], slice(1000, 1040)
    if isinstance(model.module.head, ObserverHead):  # the others' fills: zoo/test_migrations
        np.testing.assert_allclose(result.estimate[gap], estimate, atol=2e-3)
    held = (result.lower[gap] <= truth) & (truth <= result.upper[gap])
    assert held.mean() >= min(np.mean((lower <= truth) & (truth <= upper)), 0.8)

    copy = shutil.copytree(run, tmp_path / "run")
    with pytest.raises(SystemExit) as stop:
        main(["report", str(copy)])
    assert not stop.value.code
    stored = json.loads((run / "metrics.json").read_text("utf-8"))
    assert pd.read_csv(copy / "report" / "summary.csv").mae.item() == pytest.approx(stored["mae"])

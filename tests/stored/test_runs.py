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
    if isinstance(model.module.head, ObserverHead):
        np.testing.assert_allclose(result.estimate[gap], estimate, atol=2e-3)
        width = np.mean((result.upper - result.lower)[gap])
        assert width == pytest.approx(np.mean(upper - lower), rel=0.1)
    elif run.parts[-2:] != ("format2", "state_space"):  # zoo/test_migrations judges it on real ECG
        assert np.abs(result.estimate[gap] - truth).mean() < 1.03 * np.abs(estimate - truth).mean()

    copy = shutil.copytree(run, tmp_path / "run")
    with pytest.raises(SystemExit) as stop:
        main(["report", str(copy)])
    assert not stop.value.code
    stored = json.loads((run / "metrics.json").read_text("utf-8"))
    assert pd.read_csv(copy / "report" / "summary.csv").mae.item() == pytest.approx(stored["mae"])

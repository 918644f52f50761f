"""What users stored must keep opening. Never regenerate these runs; add a folder per new format."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import reservoir_ebm
from reservoir_ebm.cli import main

RUNS = sorted(path.parent for path in Path(__file__).parent.glob("*/*/metrics.json"))


@pytest.mark.parametrize("run", RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")
def test_a_stored_run_still_fills_and_reports(run, tmp_path):
    signal = np.load(run.parent / "synthetic.npy")[:2000]
    signal[1000:1040] = np.nan
    result = reservoir_ebm.load(run / "checkpoints" / "best.ckpt").impute(signal, 100)
    estimate, lower, upper = np.load(run / "fill.npy")
    if run.parts[-2:] != ("format2", "state_space"):  # whose new fills zoo/test_migrations judges
        np.testing.assert_allclose(result.estimate[1000:1040], estimate, atol=2e-3)
        assert np.mean((result.upper - result.lower)[1000:1040]) == pytest.approx(
            np.mean(upper - lower), rel=0.5
        )

    copy = shutil.copytree(run, tmp_path / "run")
    with pytest.raises(SystemExit) as stop:
        main(["report", str(copy)])
    assert not stop.value.code
    stored = json.loads((run / "metrics.json").read_text("utf-8"))
    assert pd.read_csv(copy / "report" / "summary.csv").mae.item() == pytest.approx(stored["mae"])

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


def test_check_prints_a_row_for_each_length_and_writes_nothing(run, damaged, tmp_path):
    path = damaged()
    result = run("check in.csv --gaps 3")
    assert result.code == 0
    assert re.search(r"model +expected +linear +ar2 +template +coverage", result.out)
    assert re.findall(r"^ *([\d.]+) s ", result.out, re.MULTILINE) == [
        "0.1",
        "0.2",
        "0.5",
        "1",
        "2",
        "5",
    ]
    assert "ECG: mean absolute error in mV" in result.out
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("error", "coverage"), [(1, 0.9), (3, 0.9), (1, 0.5)])
def test_check_advises_training_only_for_a_narrow_interval(
    run, damaged, monkeypatch, error, coverage
):
    damaged()
    gap = {"lead": 0, "gap_s": 1.0, "mae": error, "expected_error": error, "coverage": coverage}
    gap |= {"mae_linear": 4, "mae_ar2": 4, "mae_template": 2, "reliable": False}
    gaps = pd.DataFrame([gap] * 30)
    monkeypatch.setattr("reservoir_ebm.cli.checking.check_recording", lambda *_, **__: gaps)
    said = run("check in.csv").out
    assert ("reservoir-ebm-train" in said) == ("trainer.max_epochs=0" in said) == (coverage < 0.8)
    assert ("seldom lowers the error" in said) == (error > 2)


def test_check_refuses_a_recording_with_nothing_measured(run):
    Path("flat.csv").write_text("ecg\n" + "0.5\n" * 5000)
    result = run("check flat.csv --fs 250")
    assert result.code == 1
    assert "flat.csv: there is nothing to check against" in result.err


def test_check_praises_nothing_on_noise(run):
    np.save("noise.npy", np.random.default_rng(0).standard_normal(15000))
    result = run("check noise.npy --fs 250")
    assert result.code == 1
    assert "look like its kind" in result.err

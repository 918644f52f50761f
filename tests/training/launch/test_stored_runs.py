"""Runs that earlier releases stored are rerun, resumed and reported by this one."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml
from scipy.stats import gmean

from reservoir_ebm.reports.sweep.report import read_study

STORED = Path(__file__).parents[2] / "stored" / "format1"
SHARED = """
    data=wfdb data.records=synthetic.npy data.fs=100 reservoir.units=16
    trainer.enable_progress_bar=false
"""
INTERRUPTED = """
    head=observers window=64 sampler.stride=256 trainer.max_epochs=2 calibration.gaps=0
"""
LIQUID = f"{INTERRUPTED} model=lsm_rates"
FINISHED = """
    head=observers model=esn_tanh_pca head.pca_min_components=8
    trainer.max_epochs=1 calibration.gaps=60
"""


@pytest.fixture
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(STORED)
    return lambda name: shutil.copytree(STORED / name, tmp_path / name)


def test_a_finished_run_is_skipped_and_refuses_other_settings(train, copy):
    folder = copy("state_space")
    assert train(folder, FINISHED, SHARED).status is None
    for other in ("seed=1", "+trainer.accumulate_grad_batches=2"):
        status = train(folder, f"{FINISHED} {other}", SHARED).status
        assert "holds a run with another" in status
        assert other.strip("+").partition("=")[0] in status
    for other in ("optimizer=adamw", "callbacks=early_stopping"):
        assert "holds a run with another" in train(folder, f"{FINISHED} {other}", SHARED).status
    for name in ("run.json", "metrics.json", "checkpoints/best.ckpt"):
        assert (folder / name).read_bytes() == (STORED / "state_space" / name).read_bytes()
    assert not (folder / "error.txt").exists()


@pytest.mark.parametrize(("name", "line"), [("interrupted", INTERRUPTED), ("liquid", LIQUID)])
def test_an_interrupted_run_ends_as_it_would_have_and_is_reported_with_others(
    train, copy, name, line
):
    folder = copy(name)
    copy("state_space")
    assert train(folder, line, SHARED).status is None
    ours, theirs = (pd.read_csv(folder / name) for name in ("windows.csv", "uninterrupted.csv"))
    pd.testing.assert_frame_equal(ours[theirs.columns], theirs, rtol=1e-3)
    study = read_study(folder.parent)
    assert (len(study.settings), study.problems) == (2, {})


def test_a_run_is_never_resumed_under_defaults_that_have_changed(train, copy):
    status = train(copy("liquid"), f"{LIQUID} head=state_space", SHARED).status
    assert "holds a run with another" in status
    assert "reservoir.bias" in status


def test_a_resumed_run_remembers_its_best_score(train, copy):
    checkpoints = copy("interrupted") / "checkpoints"
    stored = torch.load(checkpoints / "last.ckpt", weights_only=True)
    for state in stored["callbacks"].values():
        if state["best_model_score"] is not None:
            state["best_model_score"] *= 0  # which no later epoch can beat
    torch.save(stored, checkpoints / "last.ckpt")
    assert train(checkpoints.parent, INTERRUPTED, SHARED).status is None
    best, last = (torch.load(checkpoints / f"{name}.ckpt") for name in ("best", "last"))
    assert (best["epoch"], last["epoch"]) == (0, 1)


@pytest.mark.parametrize("name", ["interrupted", "interrupted_memory", "observers"])
def test_a_run_of_format_2_ends_as_it_would_have(train, tmp_path, monkeypatch, name):
    stored = STORED.with_name("format2") / name
    monkeypatch.chdir(stored.parent)
    folder = shutil.copytree(stored, tmp_path / name)
    given = yaml.safe_load((stored / ".hydra" / "overrides.yaml").read_bytes())
    assert train(folder, " ".join(given).replace("head.refit.", "head."), "").status is None
    (expected,) = [*stored.glob("uninterrupted.csv"), *stored.glob("windows.csv")]
    ours, theirs = pd.read_csv(folder / "windows.csv"), pd.read_csv(expected)
    changed = ["mae", "energy", "risk"] if name != "observers" else []  # with its head
    same = theirs.drop(columns=changed)
    pd.testing.assert_frame_equal(ours[same.columns], same, rtol=1e-3)
    assert gmean(ours.mae / theirs.mae) < 1.03

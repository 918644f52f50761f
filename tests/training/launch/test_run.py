import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import spearmanr
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

import reservoir_ebm
from reservoir_ebm.core.spans import mask_of
from reservoir_ebm.datasets import demo
from reservoir_ebm.evaluation.baselines import template
from reservoir_ebm.imputation.imputer import Imputer
from reservoir_ebm.training.module import GapModule

FULL = """
    model=lsm_rates pca=true head.pca_min_components=6 trainer.max_epochs=2
    head=observers calibration.gaps=24 calibration.seconds=8
"""
MEMORY = """
    head=memory data=wfdb reservoir.units=16 head.rank=4 head.hidden=8
    sampler.batches=[6,2,2] sampler.seconds=[12,15] sampler.packet_share=0 sampler.gaps=4
    trainer.max_epochs=2 trainer.enable_progress_bar=true calibration.gaps=0
"""
FILL_ELSEWHERE = """
import sys, numpy as np, reservoir_ebm
signal = np.load("signal.npy")
results = [reservoir_ebm.load(path).impute(signal, 360) for path in sys.argv[1:]]
np.save("filled.npy", [[each.signal, each.lower, each.upper] for each in results])
"""


@pytest.fixture(scope="module")
def finished(train, tmp_path_factory):
    run = train(tmp_path_factory.mktemp("finished"), FULL)
    assert run.status is None
    return run


def last(run):
    return torch.load(run.folder / "checkpoints" / "last.ckpt", weights_only=True)


def gradients(run):
    """Adam's running mean of them, for each parameter."""
    return [each["exp_avg"] for each in last(run)["optimizer_states"][0]["state"].values()]


def events(folder):
    return EventAccumulator(str(folder / "tensorboard")).Reload()


def test_the_metrics_are_those_of_the_windows_beside_them(finished):
    metrics = finished.contents()["metrics"]
    assert [metrics[key] for key in ("model", "gap", "unit")] == ["lsm_rates", 10, "mV"]
    for prefix, part in {"val_": (42, 51), "": (51, 60)}.items():
        windows = pd.read_csv(finished.folder / f"{prefix}windows.csv")
        assert metrics[f"{prefix}n"] == len(windows) > 5
        assert windows.start_s.between(*part).all()
        for name in ("mae", "mae_linear", "mae_ar2", "mae_template", "mae_untrained"):
            assert metrics[prefix + name] == pytest.approx(windows[name].mean())
        rho = spearmanr(windows.risk, windows.mae).statistic
        assert metrics[f"{prefix}spearman"] == pytest.approx(rho)
        hard = windows.mae > windows.mae.quantile(0.75)
        ranked_right = np.greater.outer(*(windows.risk[each].to_numpy() for each in (hard, ~hard)))
        assert metrics[f"{prefix}auroc"] == pytest.approx(ranked_right.mean())
    with np.load(finished.folder / "examples.npz") as examples:
        error = np.abs(examples["worst_fill"] - examples["worst_truth"])
        assert error[slice(*examples["worst_gap"])].mean() == pytest.approx(windows.mae.max())
    assert metrics["mae"] < metrics["mae_linear"]


def test_the_template_is_the_one_that_sees_the_signal_around_each_window(finished):
    test = demo(seconds=60)[0].cut(51 * 360, 60 * 360).resampled(100).signal
    windows, errors = pd.read_csv(finished.folder / "windows.csv"), []
    for start_s in windows.start_s:
        hidden = mask_of(round((start_s - 51) * 100) + np.array([0, 10]), len(test))
        errors.append(np.abs(template(np.where(hidden, np.nan, test), 100) - test)[hidden].mean())
    np.testing.assert_allclose(windows.mae_template, errors, rtol=0.02)


def test_the_score_before_training_is_that_of_a_run_that_learns_nothing(train, plain, tmp_path):
    idle = train(tmp_path, "optimizer.lr=0").contents()["metrics"]
    assert plain["metrics"]["mae_untrained"] == pytest.approx(idle["mae"], rel=1e-5)
    assert plain["metrics"]["mae"] != pytest.approx(idle["mae"], rel=1e-5)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
def test_the_pages_own_trainer_goes_on_from_a_checkpoint(finished, tmp_path, monkeypatch):
    page = Path(__file__).parents[3] / "docs" / "training.md"
    (example,) = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(finished.folder, "outputs/first")
    exec(example.replace("Noise())", "Noise(), window=64, stride=256)"), names := {})
    assert names["module"].global_step > 0


def test_tensorboard_gets_losses_baselines_rates_settings_and_pictures(finished):
    board, metrics = events(finished.folder), finished.contents()["metrics"]
    terms = ("loss", "contrastive", "decoder", "teacher", "l2", "rollout")
    tags = [f"{stage}/{term}" for stage in ("train", "val") for term in terms]
    tags += [
        "val/mae",
        "val/mae_linear",
        "val/mae_ar2",
        "val/mae_template",
        "head/beta_min",
        "head/beta_max",
    ]
    tags += [f"energy/{name}" for name in ("true", "wrong", "fill", "truth_lower")] + ["val/auroc"]
    for name in ("true", "wrong"):
        counted = board.Histograms(f"energies/{name}")[-1].histogram_value
        assert counted.sum / counted.num == pytest.approx(board.Scalars(f"energy/{name}")[-1].value)
    assert board.Scalars("energy/true")[-1].value < board.Scalars("energy/wrong")[-1].value
    rates = [each.value for each in board.Scalars("train/lr")]
    assert rates[-1] < max(rates) <= 3.001e-4
    assert all(each.value > 0 for each in board.Scalars("train/grad_norm"))
    assert board.Images("reservoir/spikes")
    for tag in [*tags, "reservoir/firing_rate"]:
        assert len(board.Scalars(tag)) == 2, tag
    assert 0 < board.Scalars("reservoir/firing_rate")[0].value < 1 / 3
    best = min(each.value for each in board.Scalars("val/mae"))
    assert best == pytest.approx(metrics["val_mae"], rel=1e-5)
    assert board.Images("val/fills")[0].encoded_image_string.startswith(b"\x89PNG")
    start = board.PluginTagToContent("hparams")["_hparams_/session_start_info"]
    assert parse_session_start_info_plugin_data(start).hparams["reservoir/units"].number_value == 16


def test_every_checkpoint_fills_alike_however_it_is_loaded(finished, heartbeat, tmp_path):
    signal = heartbeat[-3600:].copy()
    signal[1800:1850] = np.nan
    np.save(tmp_path / "signal.npy", signal)
    paths = [shutil.copy(path, tmp_path) for path in sorted(finished.folder.rglob("*.ckpt"))]
    assert len(paths) == 2
    subprocess.run([sys.executable, "-c", FILL_ELSEWHERE, *paths], cwd=tmp_path, check=True)
    for path, elsewhere in zip(paths, np.load(tmp_path / "filled.npy"), strict=True):
        module = GapModule.load_from_checkpoint(path, weights_only=True).eval()
        for imputer in (reservoir_ebm.load(path), Imputer(module.model)):
            result = imputer.impute(signal, 360)
            assert np.array_equal([result.signal, result.lower, result.upper], elsewhere)
        blank = GapModule(**module.hparams).model.alone
        assert not torch.equal(module.model.alone.weights, blank.weights), "not calibrated"


def test_a_seed_repeats_a_run_and_another_does_not(train, plain, tmp_path):
    assert train(tmp_path / "again").contents() == plain
    other = train(tmp_path / "other", "seed=1").contents()["metrics"]
    assert other["mae"] != plain["metrics"]["mae"]
    assert other["mae_linear"] == plain["metrics"]["mae_linear"]  # the windows stay


def test_an_interrupted_run_can_move_and_resumes_to_the_same_result(
    train, finished, tmp_path, monkeypatch
):
    step, epochs = GapModule.training_step, []

    def stopping_once(module, batch, index):
        epochs.append(module.current_epoch)
        if epochs.count(1) == 2:
            raise KeyboardInterrupt
        return step(module, batch, index)

    monkeypatch.setattr(GapModule, "training_step", stopping_once)
    assert train(tmp_path / "old", FULL).status == 130
    assert not (tmp_path / "old" / "metrics.json").exists()
    assert (
        train((tmp_path / "old").rename(tmp_path / "new"), FULL).contents() == finished.contents()
    )
    assert epochs == [0, 0, 1, 1, 1, 1]


def test_a_run_scored_on_validation_only_can_be_tested_later(train, plain, tmp_path):
    assert train(tmp_path, "test=false").status is None
    assert "mae" not in json.loads((tmp_path / "metrics.json").read_text())
    assert not (tmp_path / "windows.csv").exists()
    assert train(tmp_path).contents() == plain


def test_a_folder_refuses_another_run_and_keeps_its_own(train, finished, tmp_path):
    folder = shutil.copytree(finished.folder, tmp_path / "copy")
    run = train(folder, f"{FULL} gap=20")
    assert "holds a run with another gap" in run.status
    assert run.contents() == finished.contents()
    assert "gap=20" not in (folder / ".hydra" / "overrides.yaml").read_text()


def test_the_memory_head_trains(train, save_record, heartbeat, tmp_path, capsys):
    steady = np.tile(heartbeat[180 * 360 : 182 * 360], 50)  # which any memory should fill well
    run = train(tmp_path, f"data.records={save_record(tmp_path / 'steady', steady)}", MEMORY)
    first, second = (each.value for each in events(tmp_path).Scalars("val/loss"))
    assert second < first
    assert np.mean([bool(each.any()) for each in gradients(run)]) > 0.8
    metrics = run.contents()["metrics"]
    assert metrics["mae"] < 0.5 * metrics["mae_linear"]
    assert "val/mae" in capsys.readouterr().out  # on the progress bar
    signal = heartbeat[-7200:].copy()
    signal[3600:3700] = np.nan
    result = reservoir_ebm.load(tmp_path / "checkpoints" / "best.ckpt").impute(signal, 360)
    assert np.isfinite(result.signal).all()


@pytest.mark.skipif(sys.platform != "linux", reason="trainer=ddp forks")
def test_two_processes_share_the_batches(train, tmp_path):
    """Two batches at a time make one step, as when one process accumulates them."""
    # The terms that draw at random are left out.
    line = "trainer.max_epochs=2 head.contrastive_weight=0 head.teacher_weight=0 head=observers"
    both = train(tmp_path / "both", f"{line} trainer=ddp")
    one = train(tmp_path / "one", f"{line} +trainer.accumulate_grad_batches=2")
    assert (both.status, last(both)["global_step"]) == (None, 2)
    torch.testing.assert_close(gradients(both), gradients(one), rtol=1e-3, atol=1e-7)
    errors = [run.contents()["metrics"]["mae"] for run in (both, one)]
    assert errors[0] == pytest.approx(errors[1], rel=1e-4)

"""Lightning's parts as config groups, and the Trainer's own arguments."""

import pandas as pd
import pytest
import torch

import reservoir_ebm

STOP = "lightning.pytorch.callbacks.EarlyStopping"
NEVER_BETTER = "trainer.max_epochs=9 optimizer.lr=0"


def last(folder):
    return torch.load(folder / "checkpoints" / "last.ckpt", weights_only=True)


@pytest.mark.parametrize(
    ("line", "steps"),
    [
        ("+trainer.fast_dev_run=true", 1),
        ("+trainer.check_val_every_n_epoch=2", 3),
        ("+trainer.check_val_every_n_epoch=2 trainer.max_epochs=3", 9),
        ("+trainer.max_steps=3 trainer.max_epochs=5 +trainer.num_sanity_val_steps=1", 3),
        ("+trainer.val_check_interval=1 +trainer.logger=false", 3),
        ("+trainer.limit_val_batches=0 logger=none", 3),
        ("+trainer.precision=bf16-mixed", 3),
        ("+trainer.precision=16-mixed", 3),
        (f"+trainer.callbacks=[{{_target_:{STOP},monitor:val/mae,patience:1}}] {NEVER_BETTER}", 6),
    ],
)
def test_the_trainers_arguments_give_a_model_that_loads(train, tmp_path, line, steps):
    """An epoch has two batches of windows and one of episodes."""
    assert train(tmp_path, line).status is None
    assert last(tmp_path)["global_step"] == steps
    assert (tmp_path / "tensorboard").exists() != ("logger" in line or "fast_dev" in line)
    reservoir_ebm.load(tmp_path / "checkpoints" / "best.ckpt")


def test_a_run_that_stopped_early_stays_stopped(train, tmp_path):
    line = f"callbacks=early_stopping callbacks.early_stopping.patience=1 {NEVER_BETTER}"
    assert train(tmp_path, f"{line} test=false").status is None
    assert last(tmp_path)["epoch"] == 1
    assert "mae" in train(tmp_path, line).contents()["metrics"]
    assert last(tmp_path)["epoch"] == 1


def test_optimizer_schedule_loggers_and_callbacks_are_groups(train, tmp_path):
    line = """
        optimizer=sgd optimizer.lr=0.01 schedule=step optimizer.schedule.step_size=1
        logger=[csv,tensorboard] callbacks=[learning_rate,early_stopping] trainer.max_epochs=2
    """
    metrics = train(tmp_path, line).contents()["metrics"]
    assert last(tmp_path)["optimizer_states"][0]["param_groups"][0]["momentum"] == 0.9
    logged = pd.read_csv(tmp_path / "csv" / "version_0" / "metrics.csv")
    assert list(logged["lr-SGD"].dropna().unique()) == pytest.approx([0.01, 0.003])
    assert logged["result/mae"].dropna().item() == pytest.approx(metrics["mae"])
    assert any((tmp_path / "tensorboard").glob("events*"))


@pytest.mark.parametrize(
    "line",
    [
        "schedule=plateau optimizer.schedule.patience=0 +optimizer.schedule.threshold=0.9",
        "schedule=constant callbacks=weight_averaging",
    ],
)
def test_a_resumed_run_ends_as_if_it_had_never_stopped(train, tmp_path, line):
    whole = train(tmp_path / "whole", f"{line} trainer.max_epochs=4").contents()
    assert train(tmp_path / "parts", f"{line} trainer.max_epochs=2").status is None
    assert train(tmp_path / "parts", f"{line} trainer.max_epochs=4").contents() == whole
    (group,) = last(tmp_path / "parts")["optimizer_states"][0]["param_groups"]
    cuts = 3 * ("plateau" in line)  # no epoch after the first gains 90%
    assert group["lr"] == pytest.approx(whole["metrics"]["config"]["optimizer"]["lr"] * 0.3**cuts)


def test_weight_averaging_moves_the_head_and_leaves_the_reservoir(train, plain, tmp_path):
    averaged = train(tmp_path, "callbacks=weight_averaging").contents()["best"]
    changed = {name.split(".")[1] for name in averaged if averaged[name] != plain["best"][name]}
    assert changed == {"head"}


def test_a_liquid_on_snntorch_scores_as_on_its_kernel(train, tmp_path):
    errors = []
    for backend in ("kernel", "snntorch"):
        run = train(
            tmp_path / backend, f"model=lsm_spikes head=observers reservoir.backend={backend}"
        )
        model = reservoir_ebm.load(run.folder / "checkpoints" / "best.ckpt")
        assert model.module.reservoir.backend == backend
        errors.append(run.contents()["metrics"]["mae"])
    assert errors[1] == pytest.approx(errors[0], rel=1e-4)


def test_a_new_key_is_taken_if_an_interpolation_reads_it(train, plain, tmp_path):
    run = train(tmp_path, "+size=16 reservoir.units=${size}")
    assert run.contents()["best"] == plain["best"]

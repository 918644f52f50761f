import json
import os
import signal
import sys

import optuna
import pandas as pd
import pytest

from reservoir_ebm.cli.report import report
from reservoir_ebm.training.launch import run as running
from reservoir_ebm.training.launch.sweeps import job_name

SEARCH = """
    data.seconds=60 window=64 trainer.max_epochs=1 trainer.enable_progress_bar=false
    sampler.stride=64 calibration.gaps=0 reservoir.units=range(12,24,2) reservoir.density=0.3
"""


def job(sweep, word):
    (folder,) = sweep.glob(f"*{word}-*")
    return folder


def stamps(sweep):
    return {path: path.stat().st_mtime_ns for path in sweep.glob("*/metrics.json")}


def test_a_jobs_name_ignores_order_and_is_a_safe_folder():
    name = job_name(["gap=20", "reservoir.units=64", "model=lsm_rates"])
    assert name.startswith("lsm_rates-gap20-seed0-units64-")
    assert name == job_name(["seed=0", "model=lsm_rates", "reservoir.units=64", "gap=20"])
    odd = {job_name([f"data.records={path}"]) for path in ("../a", "..\\a", "a" * 999, "a" * 998)}
    assert len(odd) == 4
    assert all(len(name) < 90 and not set(name) & set("/\\") for name in odd)


@pytest.mark.parametrize(
    "launcher", ["basic", "joblib hydra.launcher.n_jobs=2", "submitit_local"], ids=lambda w: w[:6]
)
def test_a_seed_gives_the_same_result_under_every_launcher(
    train, plain, computed, tmp_path, launcher
):
    assert train(tmp_path, f"-m hydra/launcher={launcher}").status is None
    assert computed(job(tmp_path, "seed0")) == plain


@pytest.mark.skipif(sys.platform != "linux", reason="only on Linux has each job its own process")
def test_a_failed_job_costs_only_itself_and_a_rerun_makes_it_up(
    train, tmp_path, monkeypatch, capsys
):
    run = running.run

    def failing(settings, folder):
        if settings["gap"] == 5:
            os.kill(os.getpid(), signal.SIGKILL)
        if settings["gap"] == 6:
            raise ZeroDivisionError("a bug")
        os.kill(os.getpid(), signal.SIGUSR2)  # Slurm's notice, which is for the parent
        return run(settings, folder)

    with monkeypatch.context() as patched:
        patched.setattr(running, "run", failing)
        killed, bug, refused = train(tmp_path, "-m gap=5,6,99,10").status.splitlines()
    assert "killed" in killed and "gap5" in killed
    assert "ZeroDivisionError: a bug" in bug
    assert "Traceback" in (job(tmp_path, "gap6") / "error.txt").read_text()
    assert "gap=99 does not fit" in refused
    done = stamps(tmp_path)
    assert [path.parent for path in done] == [job(tmp_path, "gap10")]

    assert train(tmp_path, "-m gap=10,5").status is None
    assert len(stamps(tmp_path)) == 2
    assert done.items() < stamps(tmp_path).items()
    assert not (job(tmp_path, "gap5") / "error.txt").exists()

    report(tmp_path)
    assert "failed: gap=99 does not fit" in capsys.readouterr().out
    missing = pd.read_csv(tmp_path / "report" / "missing.csv")
    assert list(missing.job) == [job(tmp_path, gap).name for gap in ("gap6", "gap99")]
    summary = pd.read_csv(tmp_path / "report" / "summary.csv", index_col="gap")
    for gap in (5, 10):
        metrics = json.loads((job(tmp_path, f"gap{gap}") / "metrics.json").read_text())
        for name in ("n", "mae", "mae_linear", "mae_ar2", "spearman", "auroc"):
            assert summary.loc[gap, name] == pytest.approx(metrics[name], rel=1e-5)


def test_a_mistyped_sweep_starts_nothing_and_leaves_no_job_owed(train, tmp_path):
    assert "model/lsm_rate" in train(tmp_path, "-m model=lsm_spikes,lsm_rate").status
    assert json.loads((tmp_path / "jobs.json").read_text())["jobs"] == {}


def test_a_glob_lists_its_jobs(train, tmp_path):
    train(tmp_path, "-m model=glob(lsm_*) gap=99")
    jobs = json.loads((tmp_path / "jobs.json").read_text())["jobs"]
    assert sorted(jobs) == sorted(path.parent.name for path in tmp_path.glob("*/error.txt"))
    assert len(jobs) == 2


def test_a_search_sees_validation_only_and_resumes(train, tmp_path, monkeypatch):
    line, calls = "search=esn hydra.sweeper.n_trials=3", []

    def stopping_once(study, *arguments, tell=optuna.Study.tell, **options):
        calls.append(arguments)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return tell(study, *arguments, **options)

    monkeypatch.setattr(optuna.Study, "tell", stopping_once)
    assert train(tmp_path, line, SEARCH).status == 130
    before = stamps(tmp_path)
    assert train(tmp_path, line, SEARCH).status is None
    after = stamps(tmp_path)
    assert (len(before), len(after)) == (2, 3)
    assert before.items() < after.items()
    assert train(tmp_path, line, SEARCH).status is None
    assert stamps(tmp_path) == after

    storage = f"sqlite:///{tmp_path}/optuna.db"
    trials = optuna.get_all_study_summaries(storage)[0].study_name
    trials = optuna.load_study(study_name=trials, storage=storage).trials
    assert [trial.state.name for trial in trials] == ["COMPLETE", "FAIL", "COMPLETE", "COMPLETE"]
    metrics = [json.loads(path.read_text()) for path in after]
    assert {each["val_mae"] for each in metrics} == {t.value for t in trials} - {None}
    assert not any("mae" in each for each in metrics)

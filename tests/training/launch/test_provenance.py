"""A result belongs to its data and code, and is never handed out for others."""

import json
import sys

import numpy as np
import pytest

from reservoir_ebm.reports.sweep.report import read_study

OWN = """
from helper import GAIN
from reservoir_ebm.reservoirs import EchoStateNetwork

class Own(EchoStateNetwork):
    def forward(self, drive):
        return super().forward(GAIN * drive)
"""


def files(folder):
    kept = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".log")
    return {path: path.read_bytes() for path in kept}


def test_other_data_is_refused_and_never_pooled(train, save_record, heartbeat, tmp_path):
    record, sweep = save_record(tmp_path / "ecg", heartbeat[:21600]), tmp_path / "sweep"
    line = f"-m data=wfdb data.records={record}"
    assert train(sweep, line).status is None
    (first,) = (path.parent for path in sweep.glob("*/metrics.json"))
    before = files(first)
    save_record(record, heartbeat[:21600])  # the same samples, saved again
    assert train(sweep, line).status is None

    save_record(record, heartbeat[21600:43200])
    assert "holds a run made on other data" in train(sweep, f"{line} seed=0,1").status
    assert files(first) == before
    study = read_study(sweep)
    assert [len(setting.runs) for setting in study.settings] == [1, 1]
    assert all(setting.label.startswith("data_fingerprint=") for setting in study.settings)
    assert "met other data" in " ".join(study.notes())


def test_other_code_is_refused_but_another_comment_is_not(train, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own.py").write_text(OWN)
    (tmp_path / "helper.py").write_text("GAIN = 1")
    folder, line = tmp_path / "run", "reservoir._target_=own.Own"
    try:
        assert train(folder, line).status is None
        (tmp_path / "own.py").write_text(f"# a remark\n{OWN}")
        assert train(folder, line).status is None
        for name, text in (("helper", "GAIN = 2"), ("own", OWN.replace("* drive", "+ drive"))):
            (tmp_path / "helper.py").write_text("GAIN = 1")
            (tmp_path / f"{name}.py").write_text(text)
            assert "another version of your own code" in train(folder, line).status
    finally:
        del sys.modules["own"], sys.modules["helper"]


def test_a_run_of_another_release_resumes_and_stands_apart(train, tmp_path):
    for seed in (0, 1):
        train(tmp_path / str(seed), f"seed={seed} test=false")
    assert len(read_study(tmp_path).settings) == 1
    path = tmp_path / "0" / "run.json"
    record = json.loads(path.read_text())
    version, record["provenance"]["version"] = record["provenance"]["version"], "0.0.9"
    del record["config"]["noise"]["share"]  # as if it had been added since
    path.write_text(json.dumps(record))
    assert train(tmp_path / "0").status is None
    labels = {setting.label for setting in read_study(tmp_path, validation=True).settings}
    assert labels == {f"version={version}", f"version=0.0.9, {version}"}


@pytest.mark.parametrize("schedule", ["cosine", "constant", "step"])
def test_a_run_that_is_given_more_epochs_ends_as_a_fresh_one(train, tmp_path, schedule):
    line = f"schedule={schedule}" + " optimizer.schedule.step_size=1" * (schedule == "step")
    assert train(tmp_path / "longer", line).status is None
    line += " trainer.max_epochs=2"
    assert train(tmp_path / "longer", line).contents() == train(tmp_path / "new", line).contents()


def test_training_on_an_array_of_trials(train, heartbeat, tmp_path):
    trials = np.stack([heartbeat, -heartbeat], 1)[:43200].reshape(12, 3600, 2)
    np.save(tmp_path / "trials.npy", trials.astype(np.float32))
    np.save(tmp_path / "who.npy", np.repeat(list("abcdef"), 2))
    tiny = "reservoir.units=16 window=64 trainer.max_epochs=1 calibration.gaps=0"
    line = f"data=array data.path={tmp_path}/trials.npy data.fs=360 data.lead=all"
    line += f" data.patients={tmp_path}/who.npy calibration.guided_gaps=0"
    metrics = train(tmp_path / "run", line, tiny).contents()["metrics"]
    assert metrics["mae"] < metrics["mae_linear"]
    windows = read_study(tmp_path / "run").settings[0].runs[0].windows
    assert (windows.patient.nunique(), windows.record.nunique()) == (1, 4)


def test_what_a_run_shows_of_a_private_record_is_private(train, tmp_path, save_record, heartbeat):
    record = save_record(tmp_path / "ward" / "a", heartbeat[:21600])
    record.parent.chmod(0o700)
    assert train(tmp_path / "run", f"data=wfdb data.records={record}").status is None
    shown = [*tmp_path.glob("run/*examples.npz"), *tmp_path.glob("run/*windows.csv")]
    assert [path.stat().st_mode & 0o077 for path in shown] == [0] * 4

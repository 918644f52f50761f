import csv
import json
import os
import signal
from dataclasses import dataclass
from pathlib import Path

import edfio
import numpy as np
import pytest

from reservoir_ebm import read
from reservoir_ebm.cli import filling
from reservoir_ebm.cli.cohort import Cohort
from reservoir_ebm.cli.jobs import Outcome
from reservoir_ebm.cli.loading import Loader
from reservoir_ebm.recordings.staging import Staging


@pytest.fixture
def ward(damaged, tmp_path):
    damaged("ward/=a<b>.csv")
    damaged("ward/b.csv")
    (tmp_path / "ward" / "c.edf").write_text("no EDF")


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def test_a_folder_ends_with_one_table_and_one_page(run, ward):
    result = run("impute ward -o out")
    assert result.code == 1 and "[2/3]" in result.err
    first, _, failed = csv.DictReader(Path("out/cohort.csv").read_text("utf-8").splitlines())
    assert (first["status"], first["length_s"], first["missing_s"]) == ("done", "40.0", "7.3")
    assert float(first["left_open_s"]) == 7
    assert float(first["flat_s"]) == pytest.approx(1, abs=0.01)
    lost = sum(float(first[f"{key}_s"]) for key in ("reliable", "uncertain", "left_open", "kept"))
    assert float(first["measured_share"]) == pytest.approx(1 - lost / 40, abs=1e-3)
    assert failed["status"] == "failed" and "c.edf" in failed["failure"]
    page = Path("out/cohort.html").read_text("utf-8")
    assert "=a&lt;b&gt;.csv" in page and "c.edf" in page


@pytest.mark.parametrize(
    "command", ["impute ward -o out", "hrv ward -o ward/h.csv", "check ward --gaps 1"]
)
def test_notes_and_files_of_unknown_type_are_passed_over(run, damaged, command):
    damaged("ward/a.csv")
    Path("ward/notes.txt").write_text("The ECG lead came off at 10:32, twice.\n")
    Path("ward/b.xyz").write_bytes(bytes(range(256)))
    for result in (run(command), run(command)):
        assert result.code == 0 and "passed over: ward/notes.txt" in result.err
        assert "passed over: ward/b.xyz" in result.err and "2 other files" in result.err


def test_a_run_goes_on_where_it_stopped(run, ward, monkeypatch):
    run("impute ward -o whole")
    real, seen = filling.fill_recording, []

    def stopping(*arguments, **options):
        seen.append(1)
        if len(seen) == 2:
            raise KeyboardInterrupt
        return real(*arguments, **options)

    monkeypatch.setattr(filling, "fill_recording", stopping)
    assert run("impute ward -o out").code == 130
    assert "1 of 3 were done already" in run("impute ward -o out").err
    assert len(seen) == 3 and contents("out") == contents("whole")
    assert "made with other options" in run("impute ward -o out --max-gap 1").err
    Path("out/b.csv").unlink()
    run("impute ward -o out")
    assert len(seen) == 4 and contents("out") == contents("whole")


def test_a_table_of_the_users_own_is_not_replaced(run, ward):
    Path("out").mkdir()
    Path("out/cohort.csv").write_text("mine")
    assert "cohort.csv exists" in run("impute ward -o out").err
    assert contents("out") == {"cohort.csv": b"mine"}


def test_only_the_same_run_replaces_its_table(run, damaged):
    damaged("a/x.csv"), damaged("b/x.csv")
    run("hrv a -o hrv.csv")
    first = contents(".")
    assert "hrv.csv exists" in run("hrv b -o hrv.csv").err and contents(".") == first
    assert run("hrv a b -o hrv.csv").code == 0
    Path("hrv.csv").write_text(Path("hrv.csv").read_text().replace("\n", ",mine\n"))
    assert "hrv.csv exists" in run("hrv a b -o hrv.csv").err
    Path("hrv.csv").unlink()
    Path("hrv.html").write_text("mine")
    assert "hrv.html exists" in run("hrv a b -o hrv.csv").err


def test_neither_a_renamed_folder_nor_a_second_run_spoils_the_table(run, damaged, monkeypatch):
    damaged("ward/a.csv")
    real, said = filling.fill_recording, []

    def meanwhile(*arguments, **options):
        said.append(run("impute ward -o out").err)
        return real(*arguments, **options)

    monkeypatch.setattr(filling, "fill_recording", meanwhile)
    assert run("impute ward -o out").code == 0 and "another run is making" in said[0]
    first = contents("out")
    Path("ward").rename("moved")
    assert "cohort.csv exists" in run("impute moved -o out").err and contents("out") == first


def test_just_what_is_stale_is_done_again(run, damaged, monkeypatch):
    grows, _ = damaged("ward/a.csv"), damaged("ward/b.csv")
    real = filling.render_list

    def growing(*arguments):
        monkeypatch.setattr(filling, "render_list", real)
        grows.write_text(grows.read_text() + "40.0000,0.1\n")
        return real(*arguments)

    monkeypatch.setattr(filling, "render_list", growing)
    run("impute ward -o out --json lists")
    assert "1 of 2 were done already" in run("impute ward -o out --json lists").err
    assert len(read("out/a.csv").signal) == 14401
    assert run("impute ward -o out --json others").code == 0 and len(contents("others")) == 2
    Path("out/b.csv").write_text("mine")
    assert "b.csv exists" in run("impute ward -o out --json others").err


@pytest.mark.parametrize("moved_in", [False, True])
def test_a_kill_at_either_side_of_a_result_needs_no_force(run, damaged, monkeypatch, moved_in):
    path, real = damaged("ward/a.csv"), Staging._move_in
    run("impute ward -o out")
    path.write_text(path.read_text() + "40.0000,0.1\n")

    def killed(staging):
        if moved_in:
            real(staging)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Staging, "_move_in", killed)
        assert run("impute ward -o out").code == 130
    assert run("impute ward -o out").code == 0 and len(read("out/a.csv").signal) == 14401


def test_links_and_closed_folders_have_their_rows(run, damaged):
    damaged("ward/a.csv"), damaged("elsewhere/b.csv")
    for name, target in {"linked": "../elsewhere", "loop": ".", "gone.csv": "nowhere"}.items():
        Path("ward", name).symlink_to(target)
    Path("ward/closed").mkdir(0)
    for name in ("participants.tsv", "sub-01_events.tsv", "sub-01_bold.nii.gz"):
        Path("ward", name).write_text("onset\tduration\n" + "1\t2\n" * 200)
    run("impute ward -o out")
    Path("ward/closed").chmod(0o700)
    rows = csv.DictReader(Path("out/cohort.csv").read_text().splitlines())
    statuses = {row["recording"].removeprefix("ward/"): row["status"] for row in rows}
    assert statuses.pop("closed", "failed" if os.geteuid() == 0 else None) == "failed"
    assert [statuses.pop(n) for n in ("a.csv", "linked/b.csv", "gone.csv")] == [
        "done",
        "done",
        "failed",
    ]
    assert list(statuses.values()) == ["passed over"] * 4


@pytest.fixture
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as started:
        yield started.scheduler_address


def test_a_file_that_kills_its_process_fails_alone(tmp_path, cluster):
    @dataclass
    class Deadly:
        loader: Loader

        def outputs(self, job):
            return []

        def __call__(self, job, staging, begin):
            if job.path.name == "b":
                os.kill(os.getpid(), signal.SIGKILL)
            return Outcome(job.path)

    cohort, work = Cohort.gather([tmp_path / n for n in "abc"]), Deadly(Loader({}, "default", None))
    for jobs, address in ((2, None), (1, cluster)):
        outcomes = cohort.run(work, {}, force=False, jobs=jobs, cluster=address)
        assert [outcome.status for outcome in outcomes] == ["done", "failed", "done"]
        assert "b: its process died" in outcomes[1].failure


def test_results_depend_neither_on_jobs_nor_on_a_cluster(run, ward, cluster):
    run("impute ward -o one")
    run("impute ward -o two --jobs 2")
    run(f"impute ward -o far --cluster {cluster}")
    assert len(contents("one")) == 4
    assert contents("one") == contents("two") == contents("far")


def test_check_takes_a_folder(run, ward):
    result = run("check ward --gaps 2")
    assert "2 of 3 recordings checked" in result.err
    rows = result.out.partition("All ecg: mean absolute error in mV")[2].splitlines()
    assert rows[2].split()[:3] == ["0.1", "s", "4"]


def test_all_leads_fills_each_rate(run, heartbeat):
    time = np.arange(40 * 60) / 60
    pulse = np.sin(7 * time) + 0.4 * np.sin(14 * time) + 0.2 * np.sin(time)
    pulse[600:690] = 0.123
    signals = [
        edfio.EdfSignal(heartbeat[:14400], 360, label="II"),
        edfio.EdfSignal(pulse, 60, label="Pleth"),
    ]
    edfio.Edf(signals).write("in.edf")
    listed = json.loads(run("impute in.edf -o out.edf --all-leads --fill-suspect --json -").out)
    assert (listed["kinds"], listed["other_rates"][0]["kinds"]) == (["ecg"], ["ppg"])
    assert read("out.edf", leads=["Pleth"]).filled[600:690].all()


def test_a_users_own_model_works_once_its_module_is_imported(run, damaged, monkeypatch):
    import sys

    import torch

    from reservoir_ebm.zoo import checkpoint_of

    monkeypatch.setattr(sys, "path", list(sys.path))
    stored = torch.load(checkpoint_of("default"), weights_only=True)
    stored["hyper_parameters"]["model"]["head"]["_target_"] = "my_own_head.Mine"
    torch.save(stored, "mine.ckpt")
    code = "from reservoir_ebm.heads import MemoryHead\nclass Mine(MemoryHead): ...\n"
    Path("my_own_head.py").write_text(code)
    damaged()
    assert "import its module" in run("impute in.csv -o out.csv --model mine.ckpt").err
    assert "--import nowhere failed" in run("check in.csv --import nowhere").err
    for line in (
        "impute in.csv -o out.csv --import my_own_head.py",
        "check in.csv --gaps 1 --import my_own_head",
        "evaluate in.csv --start 0 --seconds 12 --scenario one-0.2 --import my_own_head",
    ):
        assert run(f"{line} --model mine.ckpt").code == 0
        del sys.modules["my_own_head"]


def test_what_the_user_marks_is_replaced_in_that_recording_alone(run, ward):
    run("impute ward/b.csv -o one.csv --mark 2.5-3 --mark 0:20-0:20.5")
    assert read("one.csv").filled[[900, 1079, 7200, 7379]].all()
    assert not read("one.csv").filled[[899, 1080]].any()
    assert "the columns recording, start and stop" in run("impute ward -o out --mark 1-2").err
    Path("marks.csv").write_text("File;Start;Stop\nd;2,5;3\n")
    assert "'d', which fits 0 recordings" in run("impute ward -o out --marks marks.csv").err
    Path("marks.csv").write_text("File;Start;Stop\nB;2,5;3\n")
    run("impute ward -o out --marks marks.csv")
    assert read("out/b.csv").filled[900:1080].all()
    assert not read("out/=a<b>.csv").filled[900:1080].any()


def test_an_artefact_is_kept_and_marked_unless_it_is_to_be_filled(run, steady):
    noisy = steady.copy()
    noisy[9000:9900] += np.random.default_rng(0).normal(0, 0.6, 900).cumsum() / 4
    np.save("in.npy", noisy)
    assert "--fill-artefacts fills them" in run("impute in.npy --fs 360 -o kept.npy").err
    kept = read("kept.npy")
    np.testing.assert_array_equal(kept.signal[:, 0], noisy)
    assert {cause for *_, cause in kept.suspect_spans(0)} <= {"artefact", "lead_off"}
    assert kept.suspect[9200:9700].all()
    assert "--fill-artefacts replaced" in run("impute kept.npy -o out.npy --fill-artefacts").err
    assert read("out.npy").filled[9200:9700].all()


def test_the_cohorts_page_links_to_each_report(run, damaged):
    Path("ward").mkdir()
    damaged("ward/bed/a.csv")
    assert run("impute ward -o out --html reports").code == 0
    assert 'href="../reports/bed/a.csv.html"' in Path("out/cohort.html").read_text("utf-8")
    assert Path("reports/bed/a.csv.html").is_file()

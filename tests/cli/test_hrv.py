import shutil
import subprocess
from pathlib import Path

import edfio
import numpy as np
import pandas as pd
import pytest

import reservoir_ebm


@pytest.fixture
def study(tmp_path, heart):
    (tmp_path / "study").mkdir()
    for name, interval_s in (("a", 0.75), ("b", 1.0)):
        signal = heart(interval_s + 0.03 * np.sin(np.arange(70)))[0][:, 0]
        signal[5000:5900] = np.nan
        table = pd.DataFrame({"time": np.arange(len(signal)) / 360, "ECG": signal})
        table.to_csv(tmp_path / f"study/{name}.csv", index=False)
    return tmp_path / "study"


def test_a_folder_gives_a_row_each_and_goes_on_where_it_stopped(run, study, tmp_path):
    command = "hrv study -o study/hrv.csv --beats study/beats"
    assert run(command).code == 0
    table = pd.read_csv("study/hrv.csv")
    assert table["recording"].tolist() == ["study/a.csv", "study/b.csv"]
    assert table["heart_rate_bpm"].tolist() == pytest.approx([80, 60], abs=0.3)
    assert table["missing_s"].tolist() == [2.5, 2.5]
    assert table["reliable_s"].tolist() == table["uncertain_s"].tolist() == [0, 0]
    assert table["lf_hf_lower"].isna().all()
    beats = pd.read_csv("study/beats/a.csv.beats.csv")
    assert np.loadtxt("study/beats/a.csv.rr.txt").tolist() == beats["rr_ms"][beats["nn"]].tolist()
    assert beats["filled"].sum() in (3, 4)
    assert "2 of 2 were done already" in run(command).err
    assert pd.read_csv("study/hrv.csv").equals(table)


def test_one_recording_writes_a_table_and_a_page_and_replaces_nothing(run, study, tmp_path):
    assert "RMSSD" in run("hrv study/a.csv -o hrv.csv").err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["hrv.csv", "hrv.html", "study"]
    assert "exists" in run("hrv study/b.csv -o hrv.csv").err
    assert "never overwritten" in run("hrv study/a.csv -o study/a.csv --force").err
    assert "only in an ECG" in run("hrv study/a.csv -o other.csv --kind eeg").err


def test_the_command_and_python_agree(run, study, default_model):
    assert run("hrv study/b.csv -o hrv.csv --window 30").code == 0
    ours = reservoir_ebm.hrv(default_model.find_beats(reservoir_ebm.read("study/b.csv")), 30)
    numbers = ours.select_dtypes("number").drop(columns="lead")
    found = pd.read_csv("hrv.csv")[numbers.columns]
    pd.testing.assert_frame_equal(found, numbers, check_dtype=False, rtol=1e-4)


def test_conditions_come_from_a_table_which_is_no_recording(run, study):
    text = "recording;start;stop;condition\na;0;25;=rest\na;25;50;<b>task\nb;5;45;=rest\n"
    (study / "when.csv").write_text(text)
    assert run("hrv study -o hrv.csv --events study/when.csv").code == 0
    table = pd.read_csv("hrv.csv")
    assert table["condition"].tolist() == ["'=rest", "<b>task", "'=rest"]
    assert table["stop_s"].tolist() == [25, 50, 45]
    assert "<b>task" not in Path("hrv.html").read_text("utf-8")
    (study / "when.csv").write_text(text.replace("5;45", "5;40"))
    assert run("hrv study -o hrv.csv --events study/when.csv").code == 0
    assert pd.read_csv("hrv.csv")["stop_s"].tolist() == [25, 50, 40]


def test_each_recording_takes_its_own_events_from_a_folder(run, study):
    for number, name in enumerate("ab", 1):
        folder = study / f"sub-{number}/func"
        folder.mkdir(parents=True)
        (study / f"{name}.csv").rename(folder / f"sub-{number}_task-x_physio.csv")
    head = "onset\tduration\ttrial_type\n"
    (study / "task-x_events.tsv").write_text(f"{head}0\t30\tshared\n")
    (folder / "sub-2_task-x_events.tsv").write_text(f"{head}0\t40\town\n5\tn/a\tcue\n")
    (folder / "sub-2_task-y_events.tsv").write_text(f"{head}0\t40\tother task\n")
    signal = edfio.EdfSignal(np.sin(np.arange(7200.0)), 360, label="ECG")
    notes = [edfio.EdfAnnotation(2, 15, "in the file")]
    edfio.Edf([signal], annotations=notes).write(study / "z.edf")
    assert run("hrv study -o hrv.csv --events study").code == 0
    assert pd.read_csv("hrv.csv")["condition"].dropna().tolist() == ["shared", "own", "in the file"]
    assert run("hrv study -o one.csv --events study/sub-2/func/sub-2_task-x_events.tsv").code == 0
    first, second = pd.read_csv("one.csv")[:2].itertuples()
    assert first.reason.startswith("no condition") and second.condition == "own"


def test_a_mark_counts_as_lost_in_a_signal_and_in_a_list(run, study):
    assert run("hrv study/b.csv -o all.csv --beats all").code == 0
    for given in ("study/b.csv", "all/b.csv.beats.csv --intervals"):
        assert run(f"hrv {given} -o hrv.csv --beats beats --mark 30-40 --force").code == 0
        assert pd.read_csv("hrv.csv")["heart_rate_bpm"].item() == pytest.approx(60, abs=0.3)
    for path in Path("beats").glob("*.beats.csv"):
        beats = pd.read_csv(path)
        assert not beats["nn"][beats["time_s"].between(30, 41)].any()


def test_beats_are_corrected_in_their_table(run, study):
    assert run("hrv study -o hrv.csv --beats beats").code == 0
    path = Path("beats/b.csv.beats.csv")
    rows = path.read_text().upper().replace(",", ";").replace(".", ",").splitlines()
    path.write_text("\n".join(rows[:40] + rows[41:]))
    assert run("hrv beats -o edited.csv --intervals").code == 0
    before, after = pd.read_csv("hrv.csv"), pd.read_csv("edited.csv")
    assert (before["beats"] - after["beats"]).tolist() == [0, 1]
    assert after["rmssd_ms"].tolist() == pytest.approx(before["rmssd_ms"].tolist(), 0.03)
    assert after["rmssd_ms_upper"][0] == pytest.approx(before["rmssd_ms_upper"][0], 0.01)
    for name in ("beats.csv", "rr.txt", "timed-rr.txt"):
        refusal = run(f"hrv beats/a.csv.{name} -o wrong.csv")
        assert refusal.code and "--intervals" in refusal.err


def test_a_recording_with_no_heart_has_its_row_and_its_beats(run):
    Path("flat.csv").write_text("ECG\n" + "0.1\n" * 5000)
    assert run("hrv flat.csv --fs 250 -o hrv.csv --beats beats").code == 0
    assert run("hrv beats/flat.csv.beats.csv --intervals -o again.csv").code == 0
    for name in ("hrv.csv", "again.csv"):
        (row,) = pd.read_csv(name).itertuples()
        assert (row.status, row.verdict, row.beats) == ("done", "uncertain", 0)


def test_the_page_does_not_grow_with_a_recordings_length(run):
    for name, count in (("hour", 4000), ("day", 40_000)):
        np.savetxt(f"{name}.txt", np.random.default_rng(0).normal(800, 20, count), "%d")
        assert run(f"hrv {name}.txt --intervals -o {name}.csv").code == 0
    assert Path("day.html").stat().st_size < 1.5 * Path("hour.html").stat().st_size < 50_000


PROBE = """<script>
const sized = q => [...document.querySelectorAll(q)].filter(e => e.getBBox().width > 100).length;
const fits = document.documentElement.scrollWidth <= innerWidth;
document.title = [sized(".tachogram .line"), sized(".strip .line"), sized(".condition"), fits];
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_draws_the_page(run, study, tmp_path):
    Path("when.csv").write_text("start,stop,condition\n0,25,rest\n25,50,task\n")
    assert run("hrv study -o hrv.csv --events when.csv --window 25").code == 0
    page = Path("hrv.html").read_text("utf-8")
    assert "each 25 s window of each condition" in page
    Path("hrv.html").write_text(page + PROBE, "utf-8")
    options = "--headless --no-sandbox --disable-background-networking --window-size=1200,900"
    command = [
        "chromium",
        *options.split(),
        f"--user-data-dir={tmp_path}/c",
        "--dump-dom",
        (tmp_path / "hrv.html").as_uri(),
    ]
    shown = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert "<title>2,6,4,true</title>" in shown

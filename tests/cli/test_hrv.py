import numpy as np
import pandas as pd
import pytest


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
    assert table["lf_hf_lower"].isna().all()
    beats = pd.read_csv("study/beats/a.csv.beats.csv")
    assert np.loadtxt("study/beats/a.csv.rr.txt").tolist() == beats["rr_ms"][beats["nn"]].tolist()
    assert beats["filled"].sum() in (3, 4)
    assert "2 of 2 were done already" in run(command).err
    assert pd.read_csv("study/hrv.csv").equals(table)


def test_one_recording_writes_the_table_alone_and_replaces_nothing(run, study, tmp_path):
    assert "RMSSD" in run("hrv study/a.csv -o hrv.csv").err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["hrv.csv", "study"]
    assert "exists" in run("hrv study/b.csv -o hrv.csv").err
    assert "never overwritten" in run("hrv study/a.csv -o study/a.csv --force").err
    assert "only in an ECG" in run("hrv study/a.csv -o other.csv --kind eeg").err

"""HRV of signals whose intervals are known, and of their tables after a user's edits."""

import numpy as np
import pandas as pd
import pytest

import reservoir_ebm
from reservoir_ebm.analysis.beats import Beats
from reservoir_ebm.analysis.figures import FIGURES

FS = 360


def rmssd(intervals):
    return 1000 * np.sqrt(np.mean(np.diff(intervals) ** 2))


@pytest.fixture(scope="module")
def found(default_model, heart, rhythm):
    signal = heart(rhythm(100))[0][:, 0]
    signal[40 * FS : 42 * FS] = signal[60 * FS : 68 * FS] = np.nan
    return default_model.find_beats(signal, FS)


def test_gaps_and_a_burst_leave_each_figure_within_its_interval(default_model, heart, hide, rhythm):
    gaps = np.rint(FS * np.array([(30, 32), (90, 93.5), (150.2, 151), (240, 242)])).astype(int)
    signal = hide(heart(rhythm())[0][:, 0], *gaps)
    signal[200 * FS : 203 * FS] += np.random.default_rng(0).normal(0, 1, 3 * FS)
    row = reservoir_ebm.hrv(default_model.find_beats(signal, FS)).iloc[0]
    truths = {"heart_rate_bpm": 75, "sdnn_ms": 1000**0.5, "rmssd_ms": rmssd(rhythm())}
    for name, truth in (truths | {"lf_ms2": 800, "hf_ms2": 200, "lf_hf": 4}).items():
        assert row[f"{name}_lower"] <= truth < row[f"{name}_upper"] < 2 * truth, name
        assert row[name] == pytest.approx(truth, 0.02 if name in truths else 0.05), name
    assert (row["verdict"], row["reason"]) == ("reliable", "")
    assert row["measured_share"] == pytest.approx(0.962, abs=0.003)


def test_a_result_and_its_table_give_the_same_rows(default_model, steady):
    table = reservoir_ebm.hrv(default_model.find_beats(steady, FS), 30)
    pd.testing.assert_frame_equal(default_model.impute(steady, FS).hrv(30), table)
    assert table["stop_s"].iloc[-1] == len(steady) / FS


@pytest.mark.parametrize("at", [50, 99])
def test_a_pause_slows_the_rate_and_is_no_normal_interval(default_model, heart, rhythm, at):
    intervals = rhythm(100)
    intervals[at] = 9
    signal = heart(intervals)[0][: -FS if at == 99 else None, 0]
    row = reservoir_ebm.hrv(default_model.find_beats(signal, FS)).iloc[0]
    assert row["beats"] == 100 - (at == 99)
    assert row["heart_rate_bpm"] == pytest.approx(60 / intervals.mean(), 0.02)
    assert row["mean_nn_ms"] == pytest.approx(800, 0.005)


def test_a_long_gap_slows_no_rate_and_breaks_the_run(default_model, heart, hide, rhythm):
    beats = default_model.find_beats(hide(heart(rhythm())[0][:, 0], (100 * FS, 205 * FS)), FS)
    whole, windows = reservoir_ebm.hrv(beats).iloc[0], reservoir_ebm.hrv(beats, 100)
    assert whole["heart_rate_bpm"] == pytest.approx(75, 0.003)
    assert whole["nn_share"] == pytest.approx(0.65, abs=0.02)
    assert whole[["lf_ms2", "lf_hf", "lf_hf_upper"]].isna().all()
    assert windows["rmssd_ms"][:3].isna().tolist() == [False, True, False]
    assert "heart_rate_bpm needs" in windows["reason"][1]


@pytest.mark.parametrize("signal", [np.zeros(5000), np.full(5000, np.nan), np.arange(9.0)])
def test_no_heart_gives_no_figure(default_model, signal):
    rows = default_model.impute(signal, FS).hrv()
    assert rows[list(FIGURES)].isna().all(axis=None)


def test_a_list_counts_neither_a_missed_nor_an_added_nor_an_early_beat(rhythm):
    times = np.cumsum(rhythm())
    times[200] -= 0.25
    times = np.sort(np.r_[np.delete(times, 100), times[300] + 0.35])
    row = reservoir_ebm.hrv(times).iloc[0]
    assert row["rmssd_ms"] == pytest.approx(rmssd(rhythm()), 0.02)
    assert 0.95 < row["nn_share"] < 1


def test_a_table_that_was_cut_is_no_longer_the_whole_recording(found):
    row = reservoir_ebm.hrv(found[found["time_s"] < 30]).iloc[0]
    assert row["heart_rate_bpm"] == pytest.approx(75, 0.01)
    assert row["stop_s"] < 30


@pytest.fixture(params=["today's columns", "those of 0.2.0"])
def table(request, found):
    return (found if request.param == "today's columns" else found.iloc[:, :6]).round(4)


def test_an_unedited_table_keeps_its_labels(table):
    kept = Beats.of(table).table()
    assert kept[["filled", "ectopic", "nn"]].equals(table[["filled", "ectopic", "nn"]])
    assert kept["rr_ms"].isna().equals(table["rr_ms"].isna())


def test_a_deleted_beat_leaves_an_interval_that_does_not_count(table):
    beats = Beats.of(table.drop(20))
    assert beats.intervals[20] == pytest.approx(table["rr_ms"][20:22].sum() / 1000, abs=1e-3)
    assert beats.nn[19:22].tolist() == [True, False, True]


@pytest.mark.parametrize("copied", [False, True])
def test_an_added_beat_mends_the_interval_that_lacked_it(table, copied):
    lacking = Beats.of(table.drop(20)).table()[table.columns]
    added = (table.loc[[5]] if copied else pd.DataFrame(index=[0])).assign(
        time_s=table["time_s"][20]
    )
    beats = Beats.of(pd.concat([lacking, added]))
    assert beats.nn.tolist() == table["nn"].tolist()


def test_a_moved_beat_is_judged_anew(table):
    early = table.assign(time_s=table["time_s"] - 0.25 * (table.index == 20))
    wrong = Beats.of(early).table()[table.columns]
    assert wrong["ectopic"][20] and not wrong["nn"][20:22].any()
    assert Beats.of(wrong.assign(time_s=table["time_s"])).nn.tolist() == table["nn"].tolist()


def test_a_users_flags_outweigh_the_other_columns(table):
    edited = table.copy()
    edited.loc[10, "ectopic"], edited.loc[20, "nn"], edited.loc[30, "filled"] = True, False, True
    beats = Beats.of(edited)
    assert np.flatnonzero(beats.nn != table["nn"]).tolist() == [10, 11, 20, 30, 31]
    undone = beats.table().assign(ectopic=False, nn=lambda t: t["nn"] | (t.index == 20))
    assert np.flatnonzero(Beats.of(undone).nn != table["nn"]).tolist() == [30, 31]


def test_one_dropped_beat_leaves_rmssd_as_it_was(default_model, heart):
    intervals = 1 + 0.02 * np.sin(np.arange(70))
    paused = np.where(np.arange(70) == 40, 2.05, intervals)
    row = reservoir_ebm.hrv(default_model.find_beats(heart(paused)[0][:, 0], 360)).iloc[0]
    assert row["rmssd_ms"] == pytest.approx(1000 * np.diff(intervals[1:]).std(), 0.05)

"""The figures of tables whose labels are given, against closed forms."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import reservoir_ebm
from reservoir_ebm.analysis.figures import FIGURES
from reservoir_ebm.errors import InputError


def table(intervals, ectopic=False, filled=False, af=0.0):
    """As `find_beats` would give it, if it were sure."""
    beats = pd.DataFrame({"time_s": np.cumsum(intervals), "rr_ms": 1000 * intervals})
    beats.loc[0, "rr_ms"] = np.nan
    return beats.assign(filled=filled, doubt_s=0.001, p_normal=1.0 - ectopic, p_interval=1, p_af=af)


def row(*args, **options):
    return reservoir_ebm.hrv(table(*args, **options)).iloc[0]


def test_the_figures_are_the_task_forces(rhythm):
    ms, found = 1000 * rhythm()[1:], row(rhythm())
    steps, sums = np.diff(ms), ms[1:] + ms[:-1]
    exact = {
        "heart_rate_bpm": 60_000 / ms.mean(),
        "mean_nn_ms": ms.mean(),
        "sdnn_ms": ms.std(ddof=1),
        "rmssd_ms": np.sqrt(np.mean(steps**2)),
        "ln_rmssd": np.log(np.mean(steps**2)) / 2,
        "pnn50_percent": 100 * np.mean(np.abs(steps) > 50),
        "sd1_ms": np.std(steps / np.sqrt(2), ddof=1),
        "sd2_ms": np.std(sums / np.sqrt(2), ddof=1),
    }
    assert found[list(exact)].to_dict() == pytest.approx(exact)
    powers = {"lf_ms2": 800, "hf_ms2": 200, "lf_hf": 4, "lf_nu": 80, "hf_nu": 20}
    assert found[list(powers)].to_dict() == pytest.approx(powers, 0.03)
    for name in (*exact, *powers):
        assert found[f"{name}_lower"] <= found[name] < found[f"{name}_upper"], name
    assert (found["verdict"], found["reason"], found["nn_share"]) == ("reliable", "", 1)


def test_only_intervals_that_share_a_beat_make_a_pair():
    ectopic = np.arange(100) % 5 == 0
    found = row(np.tile([0.5, 1.2, 0.8, 0.86, 0.9], 20), ectopic)
    assert found["rmssd_ms"] == pytest.approx(np.sqrt((60**2 + 40**2) / 2))
    assert found["pnn50_percent"] == 50
    assert found["mean_nn_ms"] == pytest.approx(853.33, 1e-4)
    assert found["heart_rate_bpm"] == pytest.approx(60 / 0.852, 0.005)
    assert found["nn_share"] == pytest.approx(0.6, abs=0.01)


@pytest.mark.parametrize("hz", [0.2, 0.25, 0.33])
def test_one_ectopic_beat_in_six_leaves_hf_as_it_is(hz):
    intervals = 0.8 + 0.03 * np.sin(2 * np.pi * hz * 0.8 * np.arange(375))
    intervals += np.random.default_rng(0).normal(0, 0.002, 375)
    ectopic = np.arange(375) % 6 == 3
    intervals += 0.25 * (np.roll(ectopic, 1) * 1 - ectopic)
    assert row(intervals, ectopic)["hf_ms2"] == pytest.approx(450, 0.1)


def test_holes_bias_no_band_of_a_random_rhythm():
    rng, ratios = np.random.default_rng(0), []
    for _ in range(8):
        intervals = 0.8 + np.convolve(rng.normal(0, 0.02, 377), [1, 0.8, 0.3], "valid")
        filled = np.convolve(rng.random(375) < 0.045, np.ones(3), "same") > 0
        whole, holed = (row(intervals, filled=f)[["lf_ms2", "hf_ms2"]] for f in (False, filled))
        ratios.append(holed / whole)
    assert np.mean(ratios, 0) == pytest.approx([1, 1], 0.08)


@pytest.mark.parametrize(("seconds", "bands"), [(45, []), (60, ["hf"]), (120, ["lf", "hf"])])
def test_a_band_needs_its_length_and_no_more(rhythm, seconds, bands):
    windows = reservoir_ebm.hrv(table(rhythm()), window_s=seconds)[:2]
    for band in ("lf", "hf"):
        assert windows[f"{band}_ms2"].notna().tolist() == [band in bands] * 2
    assert windows["reason"].str.contains("_ms2 needs").all() == ("lf" not in bands)


def test_a_mouse_gets_no_human_bands(rhythm):
    found = reservoir_ebm.hrv(np.cumsum(rhythm(1500) / 7)).iloc[0]
    assert found["rmssd_ms"] == pytest.approx(row(rhythm())["rmssd_ms"] / 7, 0.02)
    assert found[["lf_ms2", "hf_ms2"]].isna().all()


def test_bigeminy_has_a_rate_and_no_variability():
    found = row(np.tile([0.5, 1.1], 100), np.arange(200) % 2 == 0)
    assert found["heart_rate_bpm"] == pytest.approx(75, 0.01)
    assert found[list(FIGURES[1:])].isna().all()
    assert found["verdict"] == "uncertain"
    assert "50% of the beats are ectopic" in found["reason"]


def test_atrial_fibrillation_keeps_its_figures_and_is_never_reliable(rhythm):
    found = row(rhythm(), af=1.0)
    assert found["rmssd_ms"] == row(rhythm())["rmssd_ms"]
    assert found["verdict"] == "uncertain"
    assert found["reason"].startswith("atrial fibrillation in 100%")


def test_an_interval_widens_with_what_is_missing():
    intervals = np.random.default_rng(0).normal(0.8, 0.03, 100)
    whole, holed = row(intervals), row(intervals, filled=np.arange(100) % 20 < 12)
    widths = [found["rmssd_ms_upper"] - found["rmssd_ms_lower"] for found in (whole, holed)]
    assert widths[1] > 1.5 * widths[0]
    assert (whole["verdict"], holed["verdict"]) == ("reliable", "uncertain")


def test_events_give_a_row_each_in_any_form(rhythm, tmp_path):
    beats = table(np.r_[1.25 * rhythm(100), 0.75 * rhythm(200)])
    rows = [(100, 220, "task"), (0, 100, "rest"), (50, 50, "cue"), (3, 9, "BAD_move")]
    found = reservoir_ebm.hrv(beats, events=rows)
    assert found[["condition", "start_s", "stop_s"]].to_numpy().tolist() == [
        ["rest", 0, 100],
        ["task", 100, 220],
    ]
    assert found["heart_rate_bpm"].tolist() == pytest.approx([60, 100], 0.003)
    bids = pd.DataFrame({"onset": [0, 100], "duration": [100, 120], "trial_type": ["rest", "task"]})
    bids.to_csv(tmp_path / "events.tsv", sep="\t", index=False)
    for events in (bids, tmp_path / "events.tsv", {"rest": (0, 100), "task": (100, 220)}):
        pd.testing.assert_frame_equal(reservoir_ebm.hrv(beats, events=events), found)
    windows = reservoir_ebm.hrv(beats, 60, rows)
    assert windows["stop_s"].tolist() == [60, 100, 160, 220]


def test_a_condition_past_the_end_says_so(rhythm):
    found = reservoir_ebm.hrv(table(rhythm()), events=[(200, 400, "a"), (500, 600, "b")])
    assert found["heart_rate_bpm"].tolist() == pytest.approx([75, np.nan], 0.003, nan_ok=True)
    assert found["verdict"].eq("uncertain").all()
    assert found["reason"].str.contains("within the recording").all()


@pytest.mark.parametrize("times", [[], [1.0], [1.0, 2.0]])
def test_too_few_beats_give_an_empty_row(times):
    found = reservoir_ebm.hrv(times)
    assert found[list(FIGURES)].isna().all(axis=None)
    assert found["verdict"].item() == "uncertain"


@pytest.mark.parametrize(
    ("given", "options", "cause"),
    [
        ([0.8, 0.9, 0.7, 0.8], {}, "cumsum"),
        ([0.8] * 9, {}, "cumsum"),
        (np.arange(9) * 800, {}, "in seconds"),
        (np.ones((9, 2)), {}, "one array"),
        (pd.DataFrame({"t": [1.0]}), {}, "time_s"),
        ([1, 2, 3], {"window_s": 0}, "window"),
        ([1, 2, 3], {"events": [("rest", 0, 9)]}, "start_s, stop_s"),
        ([1, 2, 3], {"events": []}, "no event"),
    ],
)
def test_what_cannot_be_done_is_refused(given, options, cause):
    with pytest.raises(InputError, match=cause):
        reservoir_ebm.hrv(given, **options)


def test_a_table_of_beats_needs_no_pytorch(rhythm, tmp_path):
    table(rhythm()).to_csv(tmp_path / "beats.csv")
    code = (
        "import sys, pandas, reservoir_ebm; reservoir_ebm.hrv(pandas.read_csv('beats.csv'));"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)

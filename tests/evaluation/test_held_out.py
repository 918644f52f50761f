import csv
import io

import numpy as np
import pytest
import wfdb

from reservoir_ebm.cli import main
from reservoir_ebm.core.spans import mask_of, spans_of
from reservoir_ebm.datasets.segments import Segment
from reservoir_ebm.evaluation.held_out import held_out
from reservoir_ebm.evaluation.metrics import auroc
from reservoir_ebm.evaluation.patients import TESTING, TRAINING
from reservoir_ebm.evaluation.rhythm import rate_and_rmssd
from reservoir_ebm.evaluation.scenarios import hidden_samples
from reservoir_ebm.evaluation.scorecard import trials
from reservoir_ebm.signals.ecg.beats import find_beats
from reservoir_ebm.signals.ecg.kind import ECG


@pytest.fixture
def evaluate(capsys, tmp_path, heartbeat):
    """Runs the command on a steady rhythm with one inverted beat, and returns its rows."""
    beat = heartbeat[270:480] - np.linspace(heartbeat[270], heartbeat[479], 210)
    signs = np.where(np.arange(60) == 30, -1, 1)
    signal = np.concatenate([np.pad(sign * beat, (0, 90)) for sign in signs])
    signal += np.random.default_rng(0).normal(0, 0.005, len(signal))
    wfdb.wrsamp("r", 360, ["mV"], ["ECG"], signal[:, None], fmt=["16"], write_dir=tmp_path)
    codes = ["V" if sign < 0 else "N" for sign in signs]
    wfdb.wrann("r", "atr", 300 * np.arange(60) + beat.argmax(), codes, write_dir=str(tmp_path))

    def run(options):
        with pytest.raises(SystemExit) as stop:
            main(["evaluate", str(tmp_path), "--start", "0", "--csv", *options.split()])
        out, err = capsys.readouterr()
        return err if stop.value.code else list(csv.DictReader(io.StringIO(out)))

    return run


def test_baselines_are_scored_by_name_beside_the_model(evaluate):
    model, line = evaluate("--scenario qrs-0.2 --model default --model linear")
    assert (line["vs_linear"], line["beat_f1"], line["coverage"]) == ("1.0", "0.0", "nan")
    assert float(model["vs_linear"]) < 0.5
    assert float(model["mae"]) / float(line["mae"]) == pytest.approx(float(model["vs_linear"]))


def test_an_unforeseeable_ectopic_beat_counts_as_painted_over(evaluate):
    row = evaluate("--part surprises --model template")[2]
    assert (row["scenario"], row["gaps"]) == ("ventricular-1", "1")
    assert (row["painted"], row["reliable"]) == ("1.0", "0.0")


def test_a_stream_is_scored_though_its_first_gaps_stay_open(evaluate):
    (row,) = evaluate("--stream --scenario packets-0.5 --seconds 10")
    assert 0 < float(row["left_open"]) < 0.3
    assert float(row["coverage"]) <= 1 - float(row["left_open"])


def test_heart_rate_survives_filling(evaluate):
    (row,) = evaluate("--part rhythm --scenario random-1")
    assert max(float(row["rate_fill"]), float(row["rate_draws"])) < 0.1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--scenario qrs-9", "is no scenario"),
        ("--start 300", "too short"),
        ("--model nothing", "neither a checkpoint"),
        ("--model theirs:fill", "add --import theirs.py"),
        ("--model numpy:fill", "has no function fill"),
        ("--model template --part rhythm", "this part needs a model"),
        ("--part surprises --start 30", "no labelled ectopic beat"),
    ],
)
def test_bad_requests_name_their_cause(evaluate, options, cause):
    assert cause in evaluate(options)


def test_only_test_patients_are_taken_from_a_copy_of_mitdb(tmp_path):
    for name in TESTING["mitdb"] + TRAINING["mitdb"]:
        (tmp_path / f"{name}.hea").touch()
    assert [path.stem for path in held_out(tmp_path)] == TESTING["mitdb"]


def test_what_was_never_measured_is_never_scored(heartbeat):
    lost = mask_of([20000, 40000], len(heartbeat))
    segment = Segment("208", "208", np.where(lost, np.nan, heartbeat)[:, None], 360.0)
    (trial,) = trials([segment], "random-1")
    assert trial.hidden.any()
    assert not trial.hidden[19999:40001].any()


def test_a_bridge_between_hidden_samples_is_not_shown(default_model, heartbeat):
    signal = heartbeat[:21600].copy()
    signal[::90] = np.nan
    (trial,) = trials([Segment("208", "208", signal[:, None], 360.0)], "one-2")
    assert len(trial.gaps) > 5
    assert np.isnan(trial.damaged()[trial.gaps[0, 0] : trial.gaps[-1, 1]]).all()
    assert np.isfinite(trial.damaged()[: trial.gaps[0, 0] - 1]).all()
    assert len({fill.gap.start for fill in trial.run(default_model.impute).fills}) == 1


def test_rhythm_by_hand():
    beats = np.array([0, 100, 180, 280, 400, 500])
    np.testing.assert_allclose(rate_and_rmssd(beats, 100), [60, 200])
    np.testing.assert_allclose(
        rate_and_rmssd(beats, 100, mask_of([390, 410], 501)), [60 * 3 / 2.8, 200]
    )


def test_a_fill_that_loses_a_beat_is_wrong_however_small_its_error(heartbeat):
    truth = heartbeat[:7200]
    beat = find_beats(truth, 360)[10]
    gap, lost = np.array([[beat - 400, beat + 400]]), truth.copy()
    lost[beat - 30 : beat + 30] = np.linspace(truth[beat - 30], truth[beat + 30], 60)
    shifted = truth + mask_of(gap, 7200) * 0.3
    verdicts = [ECG.right(each, truth, 360, gap)[0] for each in (truth, lost, shifted)]
    assert verdicts == [True, False, False]


def test_auroc_by_hand():
    assert auroc(np.arange(8), [0, 1, 2, 3, 4, 6, 5, 7]) == pytest.approx(11 / 12)


def test_scenarios_hide_what_they_say():
    beats, rng = np.arange(50, 60000, 83), np.random.default_rng(0)
    gaps = spans_of(hidden_samples("qrs-0.2", 60000, 100, beats, rng))
    assert len(gaps) == 99
    assert (np.diff(gaps) == 20).all()
    assert np.isin(gaps[:, 0] + 10, beats).all()
    lost = hidden_samples("packets-0.3", 60000, 100, beats, rng)
    assert lost.mean() == pytest.approx(0.3, abs=0.02)

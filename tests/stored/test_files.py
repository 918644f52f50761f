"""Filled files that a release wrote must open whole. Never regenerate them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from reservoir_ebm import Recording, read, write
from reservoir_ebm.cli import main
from reservoir_ebm.core.spans import mask_of
from reservoir_ebm.evaluation.gap_report import fill_recording
from reservoir_ebm.reports.gaps.listing import render_list

STORED = Path(__file__).parent
SUFFIXES = {".csv", ".tsv", ".hea", ".edf", ".bdf", ".npy"}
FILES = sorted(path for path in STORED.glob("*/*/night.*") if path.suffix in SUFFIXES)


def listing(folder):
    return json.loads((folder / "gaps.json").read_text("utf-8"))


def listed(folder, lead, *verdicts):
    gaps = listing(folder)["gaps"]
    return [gap for gap in gaps if gap["lead"] == lead and gap["verdict"] in verdicts]


@pytest.mark.parametrize("path", FILES, ids=lambda path: "-".join(path.parts[-3:]))
def test_a_filled_file_opens_with_its_samples_and_marks_and_keeps_them(path, tmp_path):
    folder, stored = path.parent, read(path)
    measured = np.load(folder.parent / "filled" / "measured.npy")
    write(tmp_path / path.name, stored)
    for recording in (stored, read(tmp_path / path.name)):
        assert (recording.fs, recording.leads) == (100, ("II", "chest"))
        assert recording.units == ("mV", "mV")
        untouched = ~recording.filled
        np.testing.assert_allclose(recording.signal[untouched], measured[untouched], 0, 1e-9)
        np.testing.assert_allclose(recording.signal, np.load(folder / "night.npy"), atol=1e-3)
        for lead, channel in enumerate(recording.source.channels):
            fills = [
                (g["start"], g["stop"], g["verdict"])
                for g in listed(folder, lead, "reliable", "uncertain")
            ]
            kept = [(g["start"], g["stop"], g["cause"]) for g in listed(folder, lead, "kept")]
            assert [mark[:3] for mark in channel.marks] == sorted(fills + kept)
            assert recording.suspect_spans(lead) == kept
            filled = mask_of([fill[:2] for fill in fills], len(measured))
            np.testing.assert_array_equal(recording.filled[:, lead], filled)


@pytest.mark.parametrize("release", ["format1", "format2", "format3"])
def test_a_new_list_holds_every_key_of_a_stored_one(default_model, release):
    folder = STORED / release / "filled"
    recording = Recording(np.load(folder / "measured.npy"), 100, ("II", "chest"), ("mV", "mV"))
    new = json.loads(render_list(fill_recording(recording, default_model), "default"))
    old = listing(folder)
    assert new.keys() >= old.keys()
    assert all(new[key] == old[key] for key in old.keys() - {"gaps", "version"})
    first, stored = new["gaps"][0], old["gaps"][0]
    assert first.keys() >= stored.keys()
    assert all(first[key] == stored[key] for key in ("lead", "start", "stop", "cause"))


def test_a_cohorts_table_keeps_the_columns_of_a_stored_one(tmp_path):
    out = shutil.copytree(STORED / "format2" / "cohort", tmp_path / "out")
    before = pd.read_csv(out / "cohort.csv")
    (tmp_path / "ward").mkdir()
    shutil.copy(STORED / "format1" / "filled" / "night.csv", tmp_path / "ward")
    with pytest.raises(SystemExit) as stop:
        main(["impute", str(tmp_path / "ward"), "-o", str(out), "--force"])
    assert not stop.value.code
    assert set(pd.read_csv(out / "cohort.csv")) >= set(before)


def test_a_stored_table_of_beats_gives_the_figures_that_it_gave(tmp_path):
    table = STORED / "format3" / "beats" / "beats.csv"
    with pytest.raises(SystemExit) as stop:
        main(["hrv", str(table), "--intervals", "-o", str(tmp_path / "hrv.csv")])
    assert not stop.value.code
    figures = pd.read_csv(tmp_path / "hrv.csv")[["heart_rate_bpm", "rmssd_ms"]]
    assert figures.to_numpy()[0] == pytest.approx([74.8, 7.5], abs=0.1)

"""Filled files that a release wrote must open whole. Never regenerate them."""

import json
from pathlib import Path

import numpy as np
import pytest

from reservoir_ebm import Recording, read, write
from reservoir_ebm.core.spans import mask_of
from reservoir_ebm.evaluation.gap_report import fill_recording
from reservoir_ebm.reports.gaps.listing import render_list

FOLDER = Path(__file__).parent / "format1" / "filled"
LISTED = json.loads((FOLDER / "gaps.json").read_text("utf-8"))
MEASURED = np.load(FOLDER / "measured.npy")


def listed(lead, *verdicts):
    return [gap for gap in LISTED["gaps"] if gap["lead"] == lead and gap["verdict"] in verdicts]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".hea", ".edf", ".bdf", ".npy"])
def test_a_filled_file_opens_with_its_samples_and_marks_and_keeps_them(suffix, tmp_path):
    stored = read(FOLDER / f"night{suffix}")
    write(tmp_path / f"again{suffix}", stored)
    for recording in (stored, read(tmp_path / f"again{suffix}")):
        assert (recording.fs, recording.leads) == (100, ("II", "chest"))
        assert recording.units == ("mV", "mV")
        measured = np.where(recording.filled, np.nan, recording.signal)
        np.testing.assert_allclose(measured, MEASURED, rtol=0, atol=1e-9)
        np.testing.assert_allclose(recording.signal, np.load(FOLDER / "night.npy"), atol=1e-3)
        for lead, channel in enumerate(recording.source.channels):
            fills = [
                (g["start"], g["stop"], g["verdict"]) for g in listed(lead, "reliable", "uncertain")
            ]
            kept = [(g["start"], g["stop"], g["cause"]) for g in listed(lead, "kept")]
            assert [mark[:3] for mark in channel.marks] == sorted(fills + kept)
            assert recording.suspect_spans(lead) == kept
            filled = mask_of([fill[:2] for fill in fills], len(MEASURED))
            np.testing.assert_array_equal(recording.filled[:, lead], filled)


def test_a_new_list_holds_every_key_of_a_stored_one(default_model):
    recording = Recording(MEASURED, 100, ("II", "chest"), ("mV", "mV"))
    new = json.loads(render_list(fill_recording(recording, default_model), "default"))
    assert all(new[key] == LISTED[key] for key in LISTED if key != "gaps")
    first, stored = new["gaps"][0], LISTED["gaps"][0]
    assert first.keys() >= stored.keys()
    assert all(first[key] == stored[key] for key in ("lead", "start", "stop", "cause"))

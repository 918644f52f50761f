"""What holds for every format."""

import errno
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reservoir_ebm.core.gaps import Fill, Gap
from reservoir_ebm.core.spans import mask_of, spans_of
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings import Recording, find_recordings, limits, read, write
from reservoir_ebm.recordings.staging import Protected, Staging

SUFFIXES = [".csv", ".tsv", ".hea", ".edf", ".bdf", ".npy"]
SPANS = st.lists(st.tuples(st.integers(0, 899), st.integers(1, 200)), max_size=5)


def assert_same(signal, other, suffix):
    """EDF states a gain as two ratios, so a value comes back to the last bits of a float only."""
    np.testing.assert_allclose(signal, other, rtol=0, atol=1e-9 * (suffix in (".edf", ".bdf")))


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(
    size=st.integers(900, 1100),
    fs=st.sampled_from([100, 128, 130.16, 360, 512.508, 2000]),
    unit=st.sampled_from([("mV", 1, 0), ("uV", 1000, 0), ("", 200, 1024)]),
    patterns=st.lists(SPANS, min_size=1, max_size=3),
    verdicts=st.lists(st.sampled_from(["reliable", "uncertain", "left_open"]), min_size=5),
)
def test_measured_samples_and_marks_survive_any_gaps(
    suffix, size, fs, unit, patterns, verdicts, beats, fill, tmp_path_factory
):
    truth = np.column_stack([beats[n * 900 :][:size] for n in range(len(patterns))])
    lost = np.column_stack([mask_of([(a, min(a + n, 900)) for a, n in p], size) for p in patterns])
    signal = np.where(lost, np.nan, (truth * unit[1] + unit[2]).round(3))
    recording = Recording(signal, fs, units=(unit[0],) * len(patterns))
    fills = [
        fill(lead, start, stop, verdict)
        for lead, mask in enumerate(lost.T)
        for (start, stop), verdict in zip(spans_of(mask).tolist(), verdicts, strict=False)
    ]
    filled = np.zeros_like(lost)
    for gap in (f.gap for f in fills):
        filled[gap.start : gap.stop, gap.lead] = gap.verdict != "left_open"

    folder = tmp_path_factory.mktemp("round")
    assert write(folder / f"a{suffix}", recording, fills) == []
    first = read(folder / f"a{suffix}")
    assert (first.fs, first.leads, first.units) == (
        pytest.approx(fs, rel=1e-7),
        recording.leads,
        recording.units,
    )
    np.testing.assert_array_equal(first.filled, filled)
    assert_same(np.where(filled, np.nan, first.signal), signal, suffix)
    assert not np.isnan(first.signal[filled]).any()

    write(folder / f"b{suffix}", first)
    second = read(folder / f"b{suffix}")
    np.testing.assert_array_equal(second.signal, first.signal)
    for old, new in zip(first.source.channels, second.source.channels, strict=True):
        assert [mark[:3] for mark in new.marks] == [mark[:3] for mark in old.marks]


def test_marks_and_verdicts_survive_a_tour_of_the_formats(beats, tmp_path, fill):
    recording, fills = Recording(beats, 360), [fill(0, 5, 9), fill(0, 9, 70, "uncertain")]
    for suffix in SUFFIXES:
        write(tmp_path / f"tour{suffix}", recording, fills)
        recording, fills = read(tmp_path / f"tour{suffix}"), []
        marks = recording.source.channels[0].marks
        assert [mark[:3] for mark in marks] == [(5, 9, "reliable"), (9, 70, "uncertain")]
    np.testing.assert_allclose(recording.signal[70:, 0], beats[70:], rtol=0, atol=1e-9)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_lead_that_was_not_asked_for_keeps_its_marks(suffix, beats, tmp_path, fill):
    both = Recording(np.column_stack([beats, -beats]), 360, ("I", "II"))
    write(tmp_path / f"a{suffix}", both, [fill(0, 5, 9)])
    write(tmp_path / f"b{suffix}", read(tmp_path / f"a{suffix}", leads=["II"]), [fill(0, 20, 30)])
    assert read(tmp_path / f"b{suffix}").filled.sum(axis=0).tolist() == [4, 10]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_lead_with_no_sample_at_all_is_written(suffix, beats, tmp_path):
    recording = Recording(np.column_stack([beats, beats * np.nan]), 360)
    write(tmp_path / f"a{suffix}", recording)
    assert_same(read(tmp_path / f"a{suffix}").signal, recording.signal, suffix)


@pytest.mark.parametrize("suffix", [".hea", ".edf"])
def test_a_long_recording_held_as_float32_comes_back_exactly(suffix, beats, tmp_path, monkeypatch):
    write(tmp_path / f"a{suffix}", Recording(beats, 360))
    monkeypatch.setattr(limits, "FLOAT64_UP_TO", 100)
    recording = read(tmp_path / f"a{suffix}")
    assert recording.signal.dtype == np.float32
    monkeypatch.undo()
    for name in (f"b{suffix}", "b.csv"):
        assert write(tmp_path / name, recording) == []
        assert_same(read(tmp_path / name).signal[:, 0], beats, suffix)


def test_samples_put_in_by_hand_are_marked_all_the_same(beats, tmp_path):
    write(tmp_path / "a.csv", Recording(np.where(mask_of([(5, 9)], 3000), np.nan, beats), 360))
    write(tmp_path / "b.csv", replace(read(tmp_path / "a.csv"), signal=beats))
    assert spans_of(read(tmp_path / "b.csv").filled[:, 0]).tolist() == [[5, 9]]


@pytest.mark.parametrize("suffix", [".hea", ".edf", ".csv", ".npy"])
@pytest.mark.parametrize("names", [("left", "right"), ("ECG", "ECG")])
def test_leads_stay_leads_whatever_their_names(suffix, names, beats, tmp_path, fill):
    signal = np.column_stack([beats, -beats])
    signal[10:20] = np.nan
    write(tmp_path / f"out{suffix}", Recording(signal, 250, names), [fill(1, 10, 20)])
    again = read(tmp_path / f"out{suffix}")
    assert again.leads == names
    assert again.filled.sum(0).tolist() == [0, 10]
    assert not again.source.annotations


def test_a_table_keeps_its_columns_and_gains_rows_for_lost_samples(beats, tmp_path, fill):
    rows = [
        f"2024-03-09 10:00:{n / 250:06.3f}+01:00;{value};{n % 9};{'=1+1' * (n == 3)}"
        for n, value in enumerate(beats)
        if not 10 <= n < 13
    ]
    (tmp_path / "in.csv").write_text("\n".join(["When;EKG (µV);@acc;note", *rows]), "utf-8")
    write(tmp_path / "out.csv", read(tmp_path / "in.csv"), [fill(0, 10, 13)])
    out = pd.read_csv(tmp_path / "out.csv")
    assert list(out) == ["When", "EKG (µV)", "EKG_fill", "EKG_lower", "EKG_upper", "'@acc", "note"]
    assert out.iloc[11, :5].tolist() == [
        "2024-03-09 10:00:00.044+01:00",
        0.15,
        "reliable",
        0.05,
        0.25,
    ]
    assert out["'@acc"].isna().sum() == 3
    assert out["note"].dropna().to_dict() == {3: "'=1+1"}
    write(tmp_path / "again.csv", read(tmp_path / "out.csv"))
    assert (tmp_path / "again.csv").read_bytes() == (tmp_path / "out.csv").read_bytes()
    for names in ({"EKG (µV)": "chest"}, {"EKG_fill": "how"}, lambda h: h.replace("_", " ")):
        out.rename(columns=names).to_csv(tmp_path / "renamed.csv", sep=";", decimal=",")
        assert spans_of(read(tmp_path / "renamed.csv").filled[:, 0]).tolist() == [[10, 13]]


@pytest.mark.parametrize("shape", ["flat", "columns", "rows", "timed"])
def test_an_array_keeps_its_shape(shape, beats, tmp_path):
    pair = np.column_stack([beats, -beats]).astype(np.float32)
    timed = np.column_stack([np.arange(3000) / 250, beats])
    array = {"flat": beats, "columns": pair, "rows": pair.T.copy(), "timed": timed}[shape]
    np.save(tmp_path / "in.npy", array)
    recording = read(tmp_path / "in.npy", fs=None if shape == "timed" else 250)
    assert (recording.fs, len(recording.leads)) == (250, 2 if shape in ("columns", "rows") else 1)
    write(tmp_path / "out.npy", recording)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), array, strict=True)


def test_an_array_that_cannot_be_used_is_refused(beats, tmp_path):
    path = tmp_path / "in.npy"
    np.save(path, beats)
    with pytest.raises(InputError, match="--fs"):
        read(path)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(InputError, match="truncated"):
        read(path, fs=250)
    np.save(path, np.array([{}, {}]), allow_pickle=True)
    with pytest.raises(InputError, match="array of numbers"):
        read(path, fs=250)


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_an_input_is_never_replaced_and_another_file_only_by_force(beats, tmp_path):
    write(tmp_path / "in.hea", Recording(beats, 360))
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.dat")
    (tmp_path / "other.dat").write_text("mine")
    recording, before = read(tmp_path / "in"), snapshot(tmp_path)
    for name in ("in", "link.csv"):
        with pytest.raises(InputError, match="is an input"):
            write(tmp_path / name, recording, force=True)
    with pytest.raises(InputError, match=r"other\.dat exists.*--force"):
        write(tmp_path / "other", recording)
    assert snapshot(tmp_path) == before
    write(tmp_path / "other", recording, force=True)
    np.testing.assert_array_equal(read(tmp_path / "other").signal, recording.signal)


@pytest.mark.parametrize(
    "fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()]
)
@pytest.mark.parametrize("step", range(1, 7))
def test_a_fault_while_files_are_moved_in_leaves_the_old_ones(
    fault, step, beats, tmp_path, monkeypatch
):
    write(tmp_path / "out", Recording(beats, 360))
    before, calls, move = snapshot(tmp_path), [], Path.replace

    def failing(path, target):
        calls.append(path)
        if len(calls) == step:
            raise fault
        return move(path, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises((InputError, KeyboardInterrupt)):
        write(tmp_path / "out", Recording(-beats, 250), force=True)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_disk_that_fills_up_leaves_nothing(suffix, beats, tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    write(tmp_path / "warm" / f"up{suffix}", Recording(beats, 360))
    before = snapshot(tmp_path)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(InputError, match="was not written"):
            write(tmp_path / f"out{suffix}", Recording(beats, 360))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert snapshot(tmp_path) == before


def test_a_folder_lists_each_recording_once(beats, tmp_path):
    for name in ("a.hea", "b.npy", "deep/c.EDF", ".hidden/d.csv"):
        write(tmp_path / name, Recording(beats, 360))
    (tmp_path / "README.txt").write_text("Three recordings")
    assert [path.name for path in find_recordings(tmp_path)] == ["a.hea", "b.npy", "c.EDF"]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("nothing", [np.nan, 0.0])
def test_a_lead_that_holds_nothing_can_be_read_and_filled_whole(suffix, nothing, beats, tmp_path):
    signal = np.column_stack([beats, np.full(3000, nothing)])
    write(tmp_path / f"a{suffix}", Recording(signal, 250, ("I", "III"), ("mV", "mV")))
    derived = Fill(Gap(1, 0, 3000, 0.0, 0.0, "reliable"), -beats, -beats, -beats)
    for other in SUFFIXES:
        write(tmp_path / f"b{other}", read(tmp_path / f"a{suffix}"), [derived])
        again = read(tmp_path / f"b{other}")
        assert again.filled.mean(axis=0).tolist() == [0, 1]
        np.testing.assert_allclose(again.signal, np.column_stack([beats, -beats]), atol=1e-3)


@pytest.mark.parametrize("format_1", [False, True])
def test_stale_marks_do_not_erase_a_new_array(format_1, beats, tmp_path):
    path, marks = tmp_path / "a.npy", tmp_path / "a.fill.json"
    write(path, Recording(np.where(mask_of([(5, 9)], 3000), np.nan, beats), 360))
    if format_1:
        marks.write_text(marks.read_text().replace("crc32", "unknown"))
    np.save(path, np.load(path).astype(np.float32))
    assert read(path).fs == json.loads(marks.read_text())["fs"]
    np.save(path, beats if format_1 else -np.load(path))
    with pytest.raises(InputError, match="another signal"):
        read(path)


@pytest.mark.skipif(os.name != "posix", reason="modes are POSIX's")
@pytest.mark.parametrize("private", ["in.csv", "out.hea"])
def test_a_result_is_as_private_as_its_input_and_as_what_it_replaces(private, beats, tmp_path):
    write(tmp_path / "in.csv", Recording(beats, 360))
    (tmp_path / "out.hea").touch()
    (tmp_path / private).chmod(0o600)
    write(tmp_path / "out", read(tmp_path / "in.csv"), force=True)
    assert {path.stat().st_mode & 0o077 for path in tmp_path.glob("out.*")} == {0}


def test_the_next_run_clears_what_a_killed_one_left_but_not_a_live_one(beats, tmp_path):
    code = (
        "import os, pathlib, sys; from reservoir_ebm.recordings.staging import Protected, Staging\n"
        "Staging(Protected()).stage(pathlib.Path(sys.argv[1])).write_text('signal'); os._exit(9)"
    )
    with Staging(Protected()) as live:
        live.stage(tmp_path / "live.csv").write_text("signal")
        subprocess.run([sys.executable, "-c", code, tmp_path / "killed.csv"], check=False)
        assert len(list(tmp_path.iterdir())) == 2
        write(tmp_path / "next.csv", Recording(beats, 360))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["live.csv", "next.csv"]


def test_another_recording_is_never_taken_for_annotations(tmp_path, beats):
    recording = Recording(np.abs(beats), 250)
    write(tmp_path / "a.edf", recording)
    np.r_[np.arange(1, 999), 0].astype("<i2").tofile(tmp_path / "a.bin")
    for _ in range(2):
        write(tmp_path / "a.hea", recording, force=True)
    write(tmp_path / "b.hea", read(tmp_path / "a.hea"))
    assert [path.stem for path in tmp_path.iterdir() if path.suffix in (".edf", ".bin")] == [
        "a"
    ] * 2


def test_mne_rejects_kept_damage_but_not_all_for_one_dead_lead(tmp_path, beats):
    mne = pytest.importorskip("mne")
    recording = Recording(np.c_[beats, np.full(len(beats), np.nan)], 250)
    damage = [SimpleNamespace(lead=0, start=500, stop=750, cause="artefact")]
    assert "among MNE's bads" in write(tmp_path / "a.edf", recording, damage=damage)[0]
    raw = mne.io.read_raw_edf(tmp_path / "a.edf", verbose="error")
    rejected = np.isnan(raw.get_data(reject_by_annotation="NaN", verbose="error")[0])
    assert np.flatnonzero(rejected).tolist() == list(range(500, 750))
    again = read(tmp_path / "a.edf")
    assert np.isnan(again.signal[:, 1]).all() and not again.source.annotations

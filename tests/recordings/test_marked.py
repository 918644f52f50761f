from pathlib import Path
from types import SimpleNamespace

import edfio
import numpy as np
import pytest
import wfdb

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings import Recording, read, write
from reservoir_ebm.recordings.contents import FileContents
from reservoir_ebm.recordings.events import events_of
from reservoir_ebm.recordings.marked import marked_spans, parse_span, says_damage

SPANS = [(12.5, 15.0), (70.0, 71.0)]


def read_marked(path, fs, recording="ward/a.csv", **about):
    events = events_of(path, Path(recording), FileContents("table", fs, [], **about))
    return marked_spans(path, events)[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "start,stop\n12.5,15\n70,71\n",
        "My marks\n\nNote;START [s];End [s]\r\ncough;12,5;15\r\n;;\r\n;70;71",
        "12.5\t15\tmoved\n70\t71\t\n",
        'start,stop,note\n12.5,15,a; b\n70,71,"two\nlines"\n',
        "12.5-15\n1:10 - 1:11\n",
        "# MNE-Annotations\n# onset, duration, description\n12.5,2.5,BAD\n70.0,1.0,BAD\n",
        '"start_ms","stop_ms"\n"12500","15000"\n70000,71000\n',
        "start_sample stop_sample\n3125 3750\n17500   17750 \n",
        "StartMs|DurationMs\n12500|2500\n70000|1000\n",
        "Start time (hh:mm:ss),End time (hh:mm:ss)\n0:00:12.5,0:00:15\n0:01:10,0:01:11\n",
        "subject,start,stop\nA,12.5,15\nb,20,30\na,70,71\n",
        "start;stop;Participant ID\n12,5;15;a\n20;30;b\n70;71;a\n",
        "onset\tduration\ttrial_type\tstim_file\n12.5\t2.5\tBAD_x\ta.png\n20\t30\trest\tn/a\n"
        "60\tn/a\tBAD\tn/a\n70\t1\tNoise\tn/a\n",
    ],
)
def test_a_table_of_marks_as_people_save_it(tmp_path, text, encoding):
    (tmp_path / "marks.csv").write_bytes(text.encode(encoding))
    assert read_marked(tmp_path / "marks.csv", 250) == SPANS


@pytest.mark.parametrize("text", ["start,stop\n1,2\n5,4\n", "1,2\n\nthree,4\n"])
def test_a_row_that_is_no_span_is_refused_by_its_line(tmp_path, text):
    (tmp_path / "marks.csv").write_text(text)
    with pytest.raises(InputError, match="line 3"):
        read_marked(tmp_path / "marks.csv", 250)


@pytest.mark.parametrize("text", ["15-12.5", "12.5", "-1-2", "a-b"])
def test_a_typed_mark_is_a_start_and_a_later_stop(text):
    with pytest.raises(InputError, match="a start and a later stop"):
        parse_span(text)


def test_of_annotations_only_those_that_say_damage_count(tmp_path):
    notes = [(0, 30, "Sleep stage W"), (12.5, 2.5, "Artifact"), (40, 5, "VT"), (70, 1, "BAD_move")]
    edfio.Edf([], annotations=[edfio.EdfAnnotation(*n) for n in notes]).write(tmp_path / "a.edf")
    assert read_marked(tmp_path / "a.edf", 250) == SPANS
    samples = [100, 110, 120, 3125, 3750, 5000, 6000, 17500, 17749]
    subtypes = np.array([0, 0, 0, 1, 0, 0, 0, 0, 0])
    wfdb.wrann("a", "atr", np.array(samples), list("(N)~~[]()"), subtypes, write_dir=str(tmp_path))
    np.testing.assert_allclose(read_marked(tmp_path / "a.atr", 250), SPANS)


@pytest.mark.parametrize("suffix", [".csv", ".edf", ".hea", ".npy"])
def test_kept_damage_is_marked_and_reopens(tmp_path, beats, hide, fill, suffix):
    spans = [(100, 300, "lead_off"), (500, 700, "artefact"), (900, 950, "marked")]
    damage = [SimpleNamespace(lead=0, start=a, stop=b, cause=cause) for a, b, cause in spans]
    recording = Recording(hide(beats, (2000, 2050)), 360)
    write(tmp_path / f"a{suffix}", recording, [fill(0, 2000, 2050)], damage=damage)
    write(tmp_path / f"b{suffix}", read(tmp_path / f"a{suffix}"))
    again = read(tmp_path / f"b{suffix}")
    assert again.suspect_spans(0) == spans and again.filled.sum() == 50
    np.testing.assert_allclose(again.signal[:2000, 0], beats[:2000], atol=1e-6)


def test_a_recording_has_the_spans_of_each_name_that_ends_its_path(tmp_path):
    names = ["A", "a.CSV", "ward\\a", "other/a", "ward", "a.edf", "."]
    rows = "".join(f"{name},{n},{n + 1}\n" for n, name in enumerate(names))
    (tmp_path / "marks.csv").write_text(f"file,start,stop\n{rows}")
    assert sorted(read_marked(tmp_path / "marks.csv", 250)) == [(0, 1), (1, 2), (2, 3)]


@pytest.mark.parametrize("header", ["start_min,stop_min", "Start [min],End [min]", "FromMin,ToMin"])
def test_minutes_are_not_read_as_seconds(tmp_path, header):
    (tmp_path / "marks.csv").write_text(f"{header}\n0.5,2\n")
    assert read_marked(tmp_path / "marks.csv", 250) == [(30, 120)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("start_epoch,stop_epoch\n1,2\n", "unit of the column 'start_epoch'"),
        ("start_ms,stop\n1,2\n", "unit of the column 'stop'"),
        ("start (hh:mm),stop (hh:mm)\n1:00,2:00\n", "unit of the column"),
        ("1,12.5,15\n2,70,71\n", "no header"),
        ("start_ms;stop_ms\n12.500;15.000\n", "line 2"),
        ("debut_min;fin_min\n1;2\n", "no header"),
        ("subject,start,stop\na,1,2\n,3,4\n", "line 3.*names no recording"),
    ],
)
def test_a_table_that_could_mean_two_things_is_refused(tmp_path, text, cause):
    (tmp_path / "marks.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_marked(tmp_path / "marks.csv", 250)


def test_a_label_counts_only_if_it_says_damage_and_nothing_else():
    damage = ["BAD_blink", "bad segment", "Artefact", "motion artifact", "Lead-off", "ECG noise@@I"]
    others = [
        "Marked bradycardia",
        "Rapid eye movement",
        "Pacemaker off",
        "no artefact",
        "Movement",
    ]
    others += ["white noise", "artefact-free", "Lights off", "not bad", "badminton", "ECG", ""]
    assert [label for label in damage + others if says_damage(label)] == damage


def test_waves_pair_within_their_channel_and_count_at_their_own_headers_rate(tmp_path):
    samples, channels = np.array([100, 200, 299, 399]), np.array([0, 1, 0, 1])
    wfdb.wrann("a", "atr", samples, list("(())"), chan=channels, write_dir=str(tmp_path))
    (tmp_path / "a.hea").write_text("a 0 100\n")
    np.testing.assert_allclose(read_marked(tmp_path / "a.atr", 250), [(1, 3), (2, 4)])


def test_bids_events_count_from_the_start_of_the_task(tmp_path):
    (tmp_path / "a_events.tsv").write_text("onset\tduration\n2.5\t2.5\n60\t1\n")
    assert read_marked(tmp_path / "a_events.tsv", 250, task_start_s=-10) == SPANS

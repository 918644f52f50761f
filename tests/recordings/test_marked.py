from pathlib import Path
from types import SimpleNamespace

import edfio
import numpy as np
import pytest
import wfdb

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings import Recording, read, write
from reservoir_ebm.recordings.marked import Marked, parse_span, read_marked

SPANS = {"": [(12.5, 15.0), (70.0, 71.0)]}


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
    np.testing.assert_allclose(read_marked(tmp_path / "a.atr", 250)[""], SPANS[""])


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


def test_a_recording_has_the_spans_of_each_name_that_ends_its_path():
    names = ["", "A", "a.CSV", "ward\\a", "other/a", "ward", "a.edf", "."]
    marked = Marked({name: [(n, n + 1)] for n, name in enumerate(names)})
    assert sorted(marked.spans_for(Path("study/ward/a.csv"))) == [(0, 1), (1, 2), (2, 3), (3, 4)]

import numpy as np
import pytest
import wfdb

import reservoir_ebm
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.beat_lists import read_beat_list

MS = np.random.default_rng(0).integers(760, 1060, 60)
ENDS = np.cumsum(MS) / 1000


def lines(form, head="", ends=ENDS, ms=MS):
    rows = (form(n, end, rr) for n, (end, rr) in enumerate(zip(ends, ms, strict=True)))
    return head + "".join(f"{row}\n" for row in rows)


def stamp(seconds):
    return f"2024-03-09T10:{seconds // 60:02.0f}:{seconds % 60:06.3f}"


FORMS = {
    "ms": lines(lambda n, t, rr: rr),
    "s": lines(lambda n, t, rr: rr / 1000),
    "decimal comma": lines(lambda n, t, rr: f"{rr / 1000:.3f}".replace(".", ",")),
    "title": lines(lambda n, t, rr: f"{rr}\r\n", "Strap export\n\nRR (ms)\n"),
    "numbered": lines(lambda n, t, rr: f"{n},{rr / 1000}", ",IBI\n"),
    "timed": lines(lambda n, t, rr: f"{t:.4f}\t{rr / 1000:.4f}"),
    "timed at the start": lines(lambda n, t, rr: f"{t - rr / 1000:.3f},{rr}", "time,rr\n"),
    "with a rate": lines(lambda n, t, rr: f"{t * 1000:.0f},{60000 // rr},{rr}", "time,HR,RR\n"),
    "stamped late": lines(
        lambda n, t, rr: f"{stamp(np.ceil(t))};{rr}", "Phone timestamp;RR-interval [ms]\n"
    ),
    "unix": lines(lambda n, t, rr: f"{1.7e12 + t * 1000:.0f},{rr}", "timestamp,rr\n"),
    "wristband": lines(lambda n, t, rr: f"{t:.6f},{rr / 1000:.6f}", "1700000000.000000, IBI\n"),
    "times": lines(lambda n, t, rr: f"{t:.3f}", "0.0\n"),
    "times in ms": lines(lambda n, t, rr: f"{t * 1000:.0f}", "peak_ms\n0\n"),
}


def read(tmp_path, text, **options):
    (tmp_path / "list.txt").write_text(text)
    return read_beat_list(tmp_path / "list.txt", **options).columns


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_beats(tmp_path, form):
    columns = read(tmp_path, FORMS[form])
    assert columns["time_s"] == pytest.approx(np.r_[0, ENDS], abs=1e-3)
    assert np.any(columns.get("pulse")) == (form == "wristband")


def test_a_clock_shows_where_beats_were_lost(tmp_path):
    kept = np.r_[5:20, 23:60]
    columns = read(tmp_path, lines(lambda n, t, rr: f"{t:.3f},{rr}", "", ENDS[kept], MS[kept]))
    assert columns["time_s"] == pytest.approx(ENDS[np.r_[4:20, 22:60]])
    assert np.flatnonzero(np.isnan(columns["rr_ms"])).tolist() == [0, 16]


@pytest.mark.parametrize("lost", ["0", "NaN"])
def test_a_lost_interval_is_a_break(tmp_path, lost):
    columns = read(tmp_path, lines(lambda n, t, rr: lost if n == 9 else rr))
    assert np.flatnonzero(np.isnan(columns["rr_ms"])).tolist() == [0, 10]


def test_sample_numbers_need_a_rate(tmp_path):
    text = lines(lambda n, t, rr: round(t * 500))
    assert read(tmp_path, text, fs=500)["time_s"] == pytest.approx(ENDS, abs=2e-3)
    with pytest.raises(InputError, match="--fs"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lines(lambda n, t, rr: "oops" if n == 9 else rr), "line 10: 'oops'"),
        (lines(lambda n, t, rr: 0.8 if n == 9 else rr), "line 10: that interval"),
        (lines(lambda n, t, rr: f"{n / 360},{rr}", "time,ECG\n"), "waveform"),
        (lines(lambda n, t, rr: f"{n / 360},{rr}", "time,value\n"), "does not time"),
        (lines(lambda n, t, rr: f"{n / 360},{rr}"), "does not time"),
        (lines(lambda n, t, rr: f"{rr},{rr + 1}"), "which of"),
        (lines(lambda n, t, rr: 60000 // rr, "HR\n"), "which of"),
        (lines(lambda n, t, rr: rr, "RR (s)\n"), "apart"),
        (lines(lambda n, t, rr: f"{t},{'ture' if n == 3 else True}", "time_s,nn\n"), "line 5"),
    ],
    ids=range(9),
)
def test_what_would_be_misread_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@pytest.mark.parametrize("form", ["title", "timed", "with a rate", "stamped late", "wristband"])
def test_a_list_is_not_taken_for_a_waveform(tmp_path, form):
    (tmp_path / "list.txt").write_text(FORMS[form])
    with pytest.raises(InputError, match="--intervals"):
        reservoir_ebm.read(tmp_path / "list.txt")


def test_annotations_keep_their_labels(tmp_path):
    samples, symbols = np.arange(1, 8) * 200, ["+", "N", "N", "V", "L", "x", "N"]
    wfdb.wrann("a", "atr", samples, symbols, fs=250, write_dir=str(tmp_path))
    columns = read_beat_list(tmp_path / "a.atr").columns
    assert columns["time_s"] == pytest.approx(samples[[1, 2, 3, 4, 6]] / 250)
    assert columns["p_normal"].tolist() == [1, 1, 0, 1, 1]
    assert columns["p_interval"].tolist() == [0, 1, 1, 1, 0]

"""One ECG with one gap, written as many devices and people would write it."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from scipy.signal import resample_poly

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings import read, write
from reservoir_ebm.recordings.reading import read_by_rate
from reservoir_ebm.recordings.table import text as table_text

GAP = range(1000, 1100)
START = dt.datetime(2024, 3, 9, 23, 59, 55)


def at(n):
    return START + dt.timedelta(seconds=n / 250)


def comma(value):
    return f"{value:.3f}".replace(".", ",")


# The text above the data, and a row. Lost samples have no row.
TIMED = {
    "plain": ("time,ecg", lambda n, v: f"{n / 250},{v}"),
    "no header": ("", lambda n, v: f"{n / 250},{v}"),
    "time last": ("ECG,Time", lambda n, v: f"{v},{n / 250}"),
    "capitals and spaces": (" TIME , ECG ", lambda n, v: f" {n / 250} , {v} "),
    "quoted": ('"time","ecg"', lambda n, v: f'"{n / 250}","{v}"'),
    "quoted decimal commas": ("time,ecg", lambda n, v: f'"{comma(n / 250)}","{comma(v)}"'),
    "semicolons": (
        "sep=;\nRuhe-EKG 3;\n;\nZeit [s];EKG [mV]",
        lambda n, v: f"{comma(n / 250)};{comma(v)}",
    ),
    "tabs": ("Time (ms)\tECG (mV)", lambda n, v: f"{4 * n}\t{v}"),
    "bars": ("t|value", lambda n, v: f"{4 * n}|{v}"),
    "aligned": ("  Time (s)    ECG (mV)", lambda n, v: f"{n / 250:10.3f} {v:11.3f}"),
    "spaces and decimal commas": ("Zeit EKG", lambda n, v: f"{comma(n / 250)} {comma(v)}"),
    "numpy": ("# time ecg", lambda n, v: f"{n / 250:.18e} {v:.18e}"),
    "pandas index": (",time,ecg", lambda n, v: f"{n if n < 1000 else n - 100},{n / 250},{v}"),
    "pandas unnamed": ("0,1", lambda n, v: f"{n / 250},{v}"),
    "R row names": ('"","time","ecg"', lambda n, v: f'"{n + 1}",{n / 250},{v}'),
    "trailing separator": ("time,ecg,", lambda n, v: f"{n / 250},{v},"),
    "empty first column": (",time,ecg", lambda n, v: f",{n / 250},{v}"),
    "units row": ("Time,Signal\ns,mV", lambda n, v: f"{n / 250},{v}"),
    "only units": ("ms,mV", lambda n, v: f"{4 * n},{v}"),
    "start above": ("Recorded: 9 Mar 2024 10:00:00\ntime,ecg", lambda n, v: f"{n / 250},{v}"),
    "group row": ("Clock,Chest strap\ntime,ecg", lambda n, v: f"{n / 250},{v}"),
    "settings below the header": ("time,ecg\nSample rate,250", lambda n, v: f"{n / 250},{v}"),
    "numbers in the title": ("2024,3\ntime,ecg", lambda n, v: f"{n / 250},{v}"),
    "microseconds": ("timestamp,ecg", lambda n, v: f"{4000 * n + 77},{v}"),
    "unix milliseconds": ("ts,value", lambda n, v: f"{1710000000000 + 4 * n},{v}"),
    "unix microseconds": ("a,b", lambda n, v: f"{1710000000000000 + 4000 * n},{v}"),
    "unix nanoseconds": ("time_ns,ecg_mv", lambda n, v: f"{1710000000123456789 + 4000000 * n},{v}"),
    "minutes": ("Time (min),CH1", lambda n, v: f"{n / 15000:.9f},{v}"),
    "spreadsheet days": ("Date,ECG", lambda n, v: f"{45360.5 + n / 250 / 86400:.10f},{v}"),
    "before a trigger": ("Time (s),Ch1", lambda n, v: f"{n / 250 - 5:.3f},{v}"),
    "iso": ("Timestamp,ECG", lambda n, v: f"{at(n).isoformat()}Z,{v}"),
    "iso with a comma": ("Zeit;EKG", lambda n, v: f"{at(n):%Y-%m-%d %H:%M:%S,%f};{comma(v)}"),
    "day first": ("Zeit;EKG", lambda n, v: f"{at(n):%d.%m.%Y %H:%M:%S.%f};{v}"),
    "slashes, day first": ("time,ecg", lambda n, v: f"{at(n):%d/%m/%Y %H:%M:%S.%f},{v}"),
    "month first": ("time,ecg", lambda n, v: f"{at(n):%m/%d/%Y %I:%M:%S.%f %p},{v}"),
    "month by name": ("time,ecg", lambda n, v: f"{at(n):%d-%b-%Y %H:%M:%S.%f},{v}"),
    "date and time apart": ("Date,Time,ECG", lambda n, v: f"{at(n):%Y-%m-%d,%H:%M:%S.%f},{v}"),
    "date and time by spaces": ("", lambda n, v: f"{at(n):%Y-%m-%d %H:%M:%S.%f} {v}"),
    "past midnight": ("Time,ECG", lambda n, v: f"{at(n):%H:%M:%S.%f},{v}"),
    "past the hour": ("Time,ECG", lambda n, v: f"{at(n):%M:%S.%f},{v}"),
    "colon before milliseconds": (
        "Time,ECG",
        lambda n, v: f"{at(n):%H:%M:%S}:{n * 4 % 1000:03},{v}",
    ),
    "physiobank": (
        "'Time and date','MLII'\n'hh:mm:ss.mmm dd/mm/yyyy','mV'",
        lambda n, v: f"'[{at(n):%H:%M:%S.%f %d/%m/%Y}]',{v}",
    ),
    "serial monitor": ("", lambda n, v: f"{at(n):%H:%M:%S.%f} -> {v}"),
    "other sensors": (
        "time,acc_x,ECG,HR,ECG quality,battery",
        lambda n, v: f"{n / 250},{np.sin(n):.3f},{v},{60 + n // 250},{n % 7},{n // -99}",
    ),
    "counter, flag and note": (
        "time,seq,A0,lo,note",
        lambda n, v: f"{n / 250},{n % 16},{v},{n // 500 % 2},{'cough' * (n == 7)}",
    ),
    "slow channel": ("time,value,level", lambda n, v: f"{n / 250},{v},{100 - n // 200}"),
    "sparse heart rate": (
        "time,ecg,hr,rr",
        lambda n, v: f"{n / 250},{v}" + ",61,980" * (n % 250 == 9),
    ),
    "long remark": (
        "time,ecg,remark",
        lambda n, v: f"{n / 250},{v},sitting at rest with both eyes closed",
    ),
    "one stamp a packet": ("time,ecg", lambda n, v: f"{n // 20 * 80},{v}"),
    "stamp on a packet's first row": ("time,ecg", lambda n, v: f"{'' if n % 20 else 4 * n},{v}"),
    "stamped on arrival": (
        "time [s],ecg",
        lambda n, v: f"{n // 20 * 0.08 + n % 20 * 2e-5:.6f},{v}",
    ),
    "packed date": ("timestamp,ecg", lambda n, v: f"{at(n):%Y%m%d%H%M%S%f}"[:-3] + f",{v}"),
    "date as in a file name": ("timestamp,ecg", lambda n, v: f"{at(n):%Y-%m-%d_%H-%M-%S.%f},{v}"),
    "chinese": ("时间,心电（mV）", lambda n, v: f"{at(n):%Y年%m月%d日 %H:%M:%S.%f},{v}"),
    "milliseconds apart": (
        "Time,Milliseconds,ECG",
        lambda n, v: f"{at(n):%H:%M:%S},{n % 250 * 4},{v}",
    ),
    "nanoseconds apart": (
        "secs,nsecs,data",
        lambda n, v: f"{1710000000 + n // 250},{n % 250 * 4000000},{v}",
    ),
    "subject first": (
        "subject,time,ecg,x",
        lambda n, v: f"17,{n / 250},{v},{np.sin(n):.3f}",
    ),
    "motion": ("time,signal,ax,gy", lambda n, v: f"{n / 250},{v},{np.sin(n):.3f},{np.cos(n):.3f}"),
    "a count of rows on top": ("sec\tCH1\t\n\t2900\t", lambda n, v: f"{n / 250}\t{v}\t"),
    "log begun within a line": ("12", lambda n, v: f"{100000 + 4 * n},{v}"),
    "beat labels": ("time,ecg,type", lambda n, v: f"{n / 250},{v},{'NV'[n // 200 % 2]}"),
    "typographic minus": ("time,ecg", lambda n, v: f"{n / 250},{v}".replace("-", "−")),
    "hhmmss": ("time,ecg", lambda n, v: f"{at(n):%H%M%S.%f},{v}"),
    "hhmmss and milliseconds": (
        "t,ecg",
        lambda n, v: f"{at(n + 9 * 10**6):%H%M%S%f}"[:-3] + f",{v}",
    ),
    "timer that wraps": ("millis,ecg", lambda n, v: f"{(60000 + 4 * n) % 65536},{v}"),
    "rule under the header": ("time,ecg\n----,---", lambda n, v: f"{n / 250},{v}"),
    "column numbers under the header": ("time,ecg\n1,2", lambda n, v: f"{n / 250},{v}"),
    "counts under the header": ("time,ecg\n2900,2900", lambda n, v: f"{n / 250},{v}"),
    "numbered channels": ("Time,1", lambda n, v: f"{at(n):%H:%M:%S.%f},{v}"),
    "label over the time": (
        "ChannelTitle=\tFlow\tECG\nRange=\t2 V\t10 mV",
        lambda n, v: f"{n / 250}\t{np.sin(n):.3f}\t{v}",
    ),
    "label left of the time": (
        "Channels,time,ECG,Breath",
        lambda n, v: f"{n / 250},{v},{np.sin(n):.3f}",
    ),
    "R's own header": ('"time" "ecg"', lambda n, v: f'"{n + 1}" {n / 250} {v}'),
    "digital input": ("time,DI,D2,A1", lambda n, v: f"{n / 250},0,{n // 900 % 2},{v}"),
    "stray quotes": (
        "time,ecg,note",
        lambda n, v: f"{n / 250},{v}," + {5: '"dizzy', 6: '5" patch', 700: 'well"'}.get(n, ""),
    ),
    "quotes within a cell": (
        "time,ecg,note",
        lambda n, v: f'{n / 250}, "{v}",' + {5: '"dizzy" spell', 9: 'a "b, c" d'}.get(n, ""),
    ),
    "padded with NUL": ("time,ecg,note", lambda n, v: f"{n / 250},{v},ok\0\0\0"),
    "date and hhmmss": ("t,ecg", lambda n, v: f"{at(n):%y%m%d%H%M%S.%f}"[:-3] + f",{v}"),
    "row number called time": (
        "time,timestamp,ecg",
        lambda n, v: f"{n if n < 1000 else n - 100},{1.7e9 + n / 250:.3f},{v}",
    ),
    "first sample of each packet": ("Fs=250\npacket,ecg", lambda n, v: f"{n // 20 * 20},{v}"),
    "events on rows of their own": (
        "time,ecg,event",
        lambda n, v: f"{n / 250},{v}," + f"\n{n / 250 + 0.001},,button" * (n in (50, 1234)),
    ),
    "stray quotes in front": (
        "note,time,ecg",
        lambda n, v: {1700: '"a', 1702: 'b"'}.get(n, "") + f",{n / 250},{v}",
    ),
    "remark on two lines": (
        "time,ecg,note",
        lambda n, v: f"{n / 250},{v}," + '"sat up,\nthen stood"' * (n == 1700),
    ),
    "faster channel": (
        "time,ecg,emg",
        lambda n, v: f"{n / 250},{v},{np.sin(n):.3f}\n{(n + 0.5) / 250},,{np.cos(n):.3f}",
    ),
    "rows of another sensor": (
        "time,ecg,acc",
        lambda n, v: f"{n / 250},{v}," + f"\n{(n + 0.25) / 250},,{np.cos(n):.3f}" * (n % 5 == 0),
    ),
    "counter and no time": ("Fs=250\nnSeq,ecg", lambda n, v: f"{n % 256},{v}"),
    "packet counter and no time": ("Fs=250\npacket,ecg", lambda n, v: f"{n // 20 % 64},{v}"),
    "counter beside made-up time": (
        "time,seq,ecg",
        lambda n, v: f"{(n if n < 1000 else n - 100) / 250},{n % 256},{v}",
    ),
    "sample numbers": ("Sampling rate: 250 Hz\nsample,ecg", lambda n, v: f"{n},{v}"),
}

# The text above the data, a row, and the row of a missing sample.
UNTIMED = {
    "apple": (
        'Name,Ann Lee\nBorn,"Jan 1, 2000"\nSample Rate,250 hertz\n\nLead,Lead I\nUnit,mV\n',
        str,
        "",
    ),
    "apple, german": (
        "Name,Ann Lee\nMessrate,250 Hertz\n\nAbleitung,Ableitung I\nEinheit,mV\n",
        comma,
        "",
    ),
    "apple, saved again": (
        "Name,Ann Lee\nSample Rate,250 hertz\n,\nLead,Lead I\nUnit,mV\n,",
        lambda v: f"{v},",
        ",",
    ),
    "json": ('# {"sampling rate": 250, "device": "x1"}', str, "nan"),
    "rate in a key's unit": ("Sampling frequency (Hz):\t250\nLow pass: 150 Hz\nECG", str, "#N/A"),
    "rate in the heading": ("ECG 250 Hz", str, "null"),
    "interval": ("Interval=\t0.004 s\nECG", str, "-"),
    "per sample": ("4 msec/sample\nECG", str, '""'),
    "fs": ("% fs = 250", str, "NaN"),
    "front matter": ("---\nFs: 250\nChannels:\n- name: ECG\n---", str, "nan"),
    "any label": ("fs=250\nTrace:,Belt,ECG\n-,-", lambda v: f"{v * v:.3f},{v}", "0.5,"),
    "rates on top": ("fs=250\nBelt,ECG\n250,250", lambda v: f"{v * v:.3f},{v}", "0.5,"),
    "count on top": ("Fs: 250\nECG\n3000", str, "nan"),
    "labelled rows": (
        "Interval=\t4 ms\nChannelTitle=\tECG\tBreath\nRange=\t10 mV\t2 V",
        lambda v: f"{v}\t{v * v:.3f}",
        "NaN\t0.5",
    ),
    "described channels": (
        "4 msec/sample\n2 channels\nResp\nVolts\nECG (.5 - 35 Hz)\nmV\nCH1\tCH2\n3000\t3000",
        lambda v: f"{v * v:.3f}\t{v}",
        "0.5\t",
    ),
    "empatica": ("1700000000.000000\n250.000000", str, "nan"),
    "another sensor's rate": ("ACC sample rate: 125 Hz\nECG sample rate: 250 Hz\nECG", str, "nan"),
    "any word for the rate": ("Gain: high; ADC rate: 250 Hz\nECG", str, "nan"),
    "words": ("fs=250\nvalue", str, "leads off"),
}


@pytest.fixture
def table(tmp_path):
    def save(text, encoding="utf-8", name="ecg.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.fixture(scope="module")
def expected(beats):
    return np.where(np.isin(np.arange(len(beats)), GAP), np.nan, beats)[:, None]


def timed(beats, kind="plain"):
    above, row = TIMED[kind]
    rows = [row(n, value) for n, value in enumerate(beats.tolist()) if n not in GAP]
    return "\n".join([above] * bool(above) + rows) + "\n"


@pytest.mark.parametrize("kind", TIMED)
def test_every_layout_with_time_gives_the_same_signal(kind, beats, expected, table):
    recording = read(table(timed(beats, kind)))
    assert recording.fs == 250
    np.testing.assert_array_equal(recording.signal, expected)


@pytest.mark.parametrize("kind", TIMED)
def test_every_layout_is_written_back_with_its_rate_and_start(
    kind, beats, expected, table, tmp_path
):
    first = read(table(timed(beats, kind)))
    write(tmp_path / "out.csv", first)
    again = read(tmp_path / "out.csv")
    assert (again.fs, again.leads, again.units) == (250, first.leads, first.units)
    assert (again.source.date, again.source.time) == (first.source.date, first.source.time)
    np.testing.assert_array_equal(again.signal, expected)


@pytest.mark.parametrize("kind", UNTIMED)
def test_every_layout_with_a_stated_rate_gives_the_same_signal(kind, beats, expected, table):
    above, row, blank = UNTIMED[kind]
    rows = [blank if n in GAP else row(value) for n, value in enumerate(beats.tolist())]
    recording = read(table("\n".join([above, *rows, "", ""])))
    assert recording.fs == 250
    assert "Ann" not in recording.leads[0]
    np.testing.assert_array_equal(recording.signal, expected)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\n\n", "\r\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_line_ends_and_encodings_make_no_difference(ending, encoding, beats, expected, table):
    text = timed(beats).replace("ecg", "EKG Übung (µV)").replace("\n", ending)
    recording = read(table(text, encoding))
    assert (recording.leads, recording.units) == (("EKG Übung",), ("uV",))
    np.testing.assert_array_equal(recording.signal, expected)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_does_not_cost_the_first_sample(encoding, beats, table):
    recording = read(table("\n".join(map(str, beats)), encoding), fs=250)
    np.testing.assert_array_equal(recording.signal[:, 0], beats)


def test_a_letter_far_into_the_file_settles_its_encoding(beats, table):
    rows = [f"{n / 250},{v},{'x' * 400}" for n, v in enumerate(beats)]
    path = table("\n".join(["time,ecg,note", *rows, "12,0.1,übel"]), "cp1252")
    assert read(path).source.columns[-1].cells[-1] == "übel"


def test_remarks_repeated_headers_and_totals_are_no_samples(beats, expected, table):
    lines = timed(beats).splitlines()
    lines[500:500] = ["# patient coughs", ",", "time,ecg"]
    recording = read(table("\n".join([*lines, "", "Total,-512.3", "End of file"])))
    np.testing.assert_array_equal(recording.signal, expected)


@pytest.mark.parametrize("cell", ["", "NaN", "bad data", "#DIV/0!", "inf", "about 0.3"])
@pytest.mark.parametrize("row", [0, 1, 2999])
def test_a_cell_that_is_no_number_is_one_missing_sample(cell, row, beats, gaps_of, table):
    rows = [f"{n / 250},{cell if n == row else value}" for n, value in enumerate(beats)]
    signal = read(table("time,ecg\n" + "\n".join(rows))).signal[:, 0]
    assert (len(signal), gaps_of(signal)) == (3000, [[row, row + 1]])


@pytest.mark.parametrize(
    ("kind", "date", "time"),
    [
        ("iso", START.date(), START.time()),
        ("day first", START.date(), START.time()),
        ("month first", START.date(), START.time()),  # the next day settles the order
        ("date and time apart", START.date(), START.time()),
        ("packed date", START.date(), START.time()),
        ("milliseconds apart", None, START.time()),
        ("past midnight", None, START.time()),
        ("unix milliseconds", START.date(), dt.time(16)),
        ("start above", START.date(), dt.time(10)),
        ("plain", None, None),
    ],
)
def test_the_start_comes_from_the_time_column(kind, date, time, beats, table):
    source = read(table(timed(beats, kind))).source
    assert (source.date, source.time) == (date, time)


@pytest.mark.parametrize(
    ("kind", "garbage"),
    [("iso", "x"), ("unix microseconds", "x"), ("past midnight", "\N{ARABIC-INDIC DIGIT THREE}")],
)
def test_a_garbled_last_stamp_costs_no_sample(kind, garbage, beats, expected, table):
    above, _, last = timed(beats, kind).rstrip().rpartition("\n")
    recording = read(table(f"{above}\n{last[:3]}{garbage}{last[3:]}"))
    np.testing.assert_array_equal(recording.signal, expected)


@pytest.mark.parametrize(
    ("kind", "row", "right", "garbled"),
    [
        ("plain", -1, "11.996", "91.996"),
        ("plain", -1, "11.996", "11996"),
        ("plain", 1, "0.0,", "7.0,"),
        ("unix milliseconds", 1, "1710", "171"),
        ("unix milliseconds", -1, "1710", "1790"),
        ("unix nanoseconds", 1, "1710000000", "1710000"),
        ("iso", 1, "T23", "T13"),
        ("iso", -1, "03-10", "03-19"),
        ("day first", 1, "09.03", "01.03"),
        ("past midnight", -1, "00:00:06", "00:50:06"),
        ("one stamp a packet", -1, "11920", "91920"),
    ],
)
def test_one_garbled_stamp_at_either_end_is_no_gap(
    kind, row, right, garbled, beats, expected, table, tmp_path
):
    lines = timed(beats, kind).splitlines()
    start = read(table("\n".join(lines))).source.time
    lines[row] = lines[row].replace(right, garbled, 1)
    recording = read(table("\n".join(lines)))
    assert recording.source.time == (start if row == -1 else None)
    assert "garbled" in recording.source.notes[0]
    write(tmp_path / "out.csv", recording)
    for each in (recording, read(tmp_path / "out.csv")):
        assert each.fs == 250
        np.testing.assert_array_equal(each.signal, expected)


@pytest.mark.parametrize(
    "kind", ["counter and no time", "packet counter and no time", "sample numbers"]
)
@pytest.mark.parametrize("row", [2, -1])
@pytest.mark.parametrize("count", [40, 7000])
def test_one_garbled_count_at_either_end_is_no_gap(kind, row, count, beats, expected, table):
    lines = timed(beats, kind).splitlines()
    lines[row] = f"{count},{lines[row].partition(',')[2]}"
    np.testing.assert_array_equal(read(table("\n".join(lines))).signal, expected)


def test_two_rows_after_a_long_gap_bear_each_other_out(beats, gaps_of, table):
    rows = (f"{n / 250 + 60 * (n >= 2998)},{value}" for n, value in enumerate(beats))
    assert gaps_of(read(table("time,ecg\n" + "\n".join(rows))).signal[:, 0]) == [[2998, 17998]]


def test_a_date_that_reads_two_ways_is_not_guessed(beats, table):
    rows = (f"01/02/2024 10:00:{n / 250:06.3f},{value}" for n, value in enumerate(beats))
    source = read(table("\n".join(rows))).source
    assert (source.date, source.time) == (None, dt.time(10))
    assert "01/02/2024" in source.notes[0]


@pytest.mark.parametrize(
    ("heading", "name", "unit"),
    [
        ("ECG (µV)", "ECG", "uV"),
        ("ecg_mv", "ecg", "mV"),
        ("ECG （mV）", "ECG", "mV"),
        ("EKG in mV", "EKG", "mV"),
        ("ECG/mV", "ECG", "mV"),
        ("ECG (II)", "ECG (II)", ""),
        ("Lead V", "Lead V", ""),
        ("Voltage [V]", "Voltage", "V"),
    ],
)
def test_a_heading_gives_a_name_and_a_unit(heading, name, unit, beats, table):
    recording = read(table(timed(beats).replace("ecg", heading)))
    assert (recording.leads, recording.units) == ((name,), (unit,))


def test_two_columns_of_whole_numbers_are_not_one_with_a_decimal_comma(beats, table):
    counts = np.rint(beats * 200 + 512).astype(int)
    recording = read(table("\n".join(f"{4 * n},{count}" for n, count in enumerate(counts))))
    np.testing.assert_array_equal(recording.signal[:, 0], counts)


@pytest.mark.parametrize("count", [1, 20])
def test_rows_that_were_sent_twice_are_read_once(count, beats, expected, table):
    lines = timed(beats).splitlines()
    lines[500:500] = lines[500 - count : 500]
    recording = read(table("\n".join(lines)))
    assert recording.fs == 250
    np.testing.assert_array_equal(recording.signal, expected)
    assert f"read once: {count}, from line 501" in recording.source.notes[0]


def test_two_samples_that_rounding_gives_one_stamp_both_stay(beats, table):
    values = beats.copy()
    stamps = np.floor(np.arange(3000) * 0.9995).astype(int)
    twins = np.flatnonzero(np.diff(stamps) == 0)
    values[twins + 1] = values[twins]
    rows = (f"{stamp},{value}" for stamp, value in zip(stamps, values, strict=True))
    np.testing.assert_array_equal(read(table("ms,ecg\n" + "\n".join(rows))).signal[:, 0], values)


def test_packets_out_of_order_are_pointed_out(beats, table):
    lines = timed(beats).splitlines()
    lines[500:540] = lines[520:540] + lines[500:520]
    assert "line 521 is out of order" in read(table("\n".join(lines))).source.notes[0]


def test_a_packet_on_each_row_is_not_taken_for_leads(beats, table):
    rows = (",".join(map(str, packet)) for packet in beats.reshape(-1, 5))
    with pytest.raises(InputError, match="5 samples of one signal"):
        read(table("ecg1,ecg2,ecg3,ecg4,ecg5\n" + "\n".join(rows)), fs=250)


def test_leads_are_picked_by_name_or_by_option(beats, table):
    rows = "\n".join(f"{n / 250},{v},{-v},{v / 2}" for n, v in enumerate(beats))
    assert read(table("time,I,aVF,Accel X\n" + rows)).leads == ("I", "aVF")
    unnamed = table("time,left,right,Accel X\n" + rows)
    with pytest.raises(InputError, match=r"'left', 'right'\. Say which with --lead"):
        read(unnamed)
    np.testing.assert_array_equal(read(unnamed, leads=["RIGHT"]).signal[:, 0], -beats)
    assert read(unnamed, leads=["Accel X"]).kinds == ("other",)
    with pytest.raises(InputError, match="no lead 'V9'"):
        read(unnamed, leads=["V9"])


@pytest.mark.parametrize(
    ("above", "row", "message"),
    [
        ("ecg", lambda n, v: f"{v}", "give the rate with --fs"),
        ("Accelerometer sample rate: 200 Hz\necg", lambda n, v: f"{v}", "give the rate with --fs"),
        ("index,ecg", lambda n, v: f"{n},{v}", "give the rate with --fs"),
        ("time,ecg", lambda n, v: f"{n / 10},{v}", "--fs"),
        ("time,ecg", lambda n, v: f"3/9/2024 10:00,{v}", "--fs"),
        ("fs=250\necg", lambda n, v: f"{v}\n", "double-spaced"),
        (
            "time,ecg",
            lambda n, v: f"{n / 250 - 4 * (n > 999)},{v}",
            "line 1002: time runs backwards",
        ),
        ("time,ecg", lambda n, v: f"{12 - n / 250},{v}", "line 3: time runs backwards"),
        ("time,ecg", lambda n, v: f"{n / 250 + 1.7e9 * (n > 999)},{v}", "line 1002.*the limit is"),
        ("time,ecg", lambda n, v: f"{n / 250 + 2e6 * (n > 999)},{v}", "nearly empty"),
        ("time,ecg", lambda n, v: f"{n / 250},{v} mV", "line 2: '-0.245 mV'"),
        (
            "time,ecg",
            lambda n, v: f"{n / 250},{comma(v) if n == 1999 else v}",
            "line 2001 has more numbers",
        ),
        ("time,ecg", lambda n, v: f"{n / 250},{comma(v)}", "line 2 has more numbers"),
        ("time,ecg", lambda n, v: f"{n / 250},{v}" + ",a" * 9 * (n == 1999), "line 2001"),
        ("time;ecg", lambda n, v: f"{n / 250};{round(v * 1000):,}", "thousands separator"),
        (
            "time;ecg",
            lambda n, v: f"{1e6 + n / 250:,.3f};{v}",
            "column 'time' is not a plain number",
        ),
        ("time;ecg", lambda n, v: f"{4 * n:,};{v}".replace(",", " "), "line 252: '1 000'"),
        (
            "t;ecg",
            lambda n, v: f"{4 * n};{1006 if n == 2500 else n % 999 * 7 % 999:,}",
            "line 2502",
        ),
        ("time,ecg", lambda n, v: f"{n / 250},", "holds no numbers"),
        ("time,heart rate", lambda n, v: f"{n / 250},{v}", "has nothing to fill"),
        (
            "time ecg1 ecg2",
            lambda n, v: f"{n / 250} {v} {'' if n == 9 else v}",
            "line 11 has too few",
        ),
        ("time,lead,value", lambda n, v: f"{n / 250},I,{v}\n{n / 250},II,{-v}", "take turns"),
        ("time,channel,value", lambda n, v: f"{n / 250},1,{v}\n{n / 250},2,{-v}", "take turns"),
        ("time,of,value", lambda n, v: f"{n / 250},{'ecg' if n % 5 else 'acc'},{v}", "take turns"),
        ('"time,ecg"', lambda n, v: f'"{n / 250},{v}"', "quoted as one cell"),
        ("time,ecg", lambda n, v: f"{n / 250},{v}" if n < 2999 else "1", "may be truncated"),
        ("fs=250\nBlock,ECG,Breath", lambda n, v: f"{v},{np.sin(n):.3f}", "3 names over 2"),
        ("fs=250\necg", lambda n, v: f"{v}" + "\0" * 512 * (n == 2000), "line 2003.*NUL"),
        (
            "fs=250\necg",
            lambda n, v: f"{v}" + "\nfs=250\necg" * (n == 9),
            "line 13: a second block",
        ),
        ("time [s],ecg", lambda n, v: f"{n},{v}", "says 1 Hz.*--fs"),
        ("time,ecg", lambda n, v: f"{n},{v}", "may count rows"),
        ("time,ecg", lambda n, v: f"{n / 250 + max(n - 1500, 0) / 250},{v}", "the rate changes"),
        ("fs=500\ntime [s],ecg", lambda n, v: f"{n / 250},{v}", "states 500 Hz, but its time"),
        ("time1,ecg,time2,emg", lambda n, v: f"{n / 250},{v},{n / 1000},{v}", "rates of their own"),
        ("date,signal", lambda n, v: '2024-03-09,"' + f"{n}," * 40 + '"', "one cell"),
        ("Dear diary", lambda n, v: "nothing today", "no column of numbers"),
        ("", lambda n, v: f"\0\x01{v}", "binary"),
    ],
)
def test_what_cannot_be_read_safely_is_refused_with_its_cause(above, row, message, beats, table):
    rows = [row(n, value) for n, value in enumerate(beats.tolist())]
    with pytest.raises(InputError, match=message):
        read(table("\n".join([above, *rows])))


@pytest.mark.parametrize("text", ["", "\n\n", "time,ecg\n", "time,ecg\n0,1\n", "1," * 90_000])
def test_a_file_with_no_rows_to_speak_of_is_refused(text, table):
    with pytest.raises(InputError, match=r"ecg\.csv"):
        read(table(text))


def test_a_given_rate_overrides_the_stamps_but_not_the_header(beats, expected, table, tmp_path):
    recording = read(table(timed(beats)), fs=500)
    np.testing.assert_array_equal(recording.signal, expected)
    write(tmp_path / "out.csv", recording)
    assert recording.fs == read(tmp_path / "out.csv").fs == 500
    assert read_by_rate(table(timed(beats)), fs=500, among_others=True)[0].fs == 250
    with pytest.raises(InputError, match="250 Hz, but --fs says 500"):
        read(table(timed(beats, "settings below the header")), fs=500)


def test_a_time_in_steps_of_one_is_milliseconds_only_if_a_resting_heart_says_so(steady, table):
    fast = resample_poly(steady[:3600], 1000, 360)
    path = table("time,ecg\n" + "\n".join(f"{n},{v:.3f}" for n, v in enumerate(fast)))
    assert (read(path).fs, read(path, fs=800).fs) == (1000, 800)
    with pytest.raises(InputError, match="--fs"):
        read(table("time,ecg\n" + "\n".join(f"{n},{v:.3f}" for n, v in enumerate(fast[::2]))))


@pytest.mark.parametrize("shift_s", [0.4, -2, 3600])
@pytest.mark.parametrize("turn", [256, 10**6])
def test_a_counter_shows_a_jump_to_be_a_clock_correction(shift_s, turn, beats, table, tmp_path):
    rows = (f"{n / 250 + shift_s * (n > 1500):.3f},{n % turn},{v}" for n, v in enumerate(beats))
    recording = read(table("time,sample,ecg\n" + "\n".join(rows)))
    assert "clock" in recording.source.notes[0]
    write(tmp_path / "out.csv", recording)
    for each in (recording, read(tmp_path / "out.csv")):
        assert each.fs == 250
        np.testing.assert_array_equal(each.signal[:, 0], beats)


@pytest.mark.parametrize("kind", ["faster channel", "rows of another sensor"])
def test_a_channel_at_another_rate_keeps_its_values(kind, beats, table, tmp_path):
    given = pd.read_csv(table(timed(beats, kind))).iloc[:, -1].dropna()
    assert write(tmp_path / "out.csv", read(table(timed(beats, kind)))) == []
    assert pd.read_csv(tmp_path / "out.csv").iloc[:, -1].dropna().tolist() == given.tolist()


@pytest.mark.parametrize("row", [20, 2000])
def test_rows_under_a_block_of_nuls_are_a_gap(row, beats, gaps_of, table):
    lines = [f"{n / 250},{value}\n" for n, value in enumerate(beats)]
    start, stop = (len("".join(lines[:at])) + 3 for at in (row, row + 40))
    text = "".join(lines)
    path = table("time,ecg\n" + text[:start] + "\0" * (stop - start) + text[stop:] + "\0" * 4096)
    assert gaps_of(read(path).signal[:, 0]) == [[row, row + 41]]


@pytest.mark.parametrize("kind", ["iso", "date and time apart", "stray quotes", "faster channel"])
def test_blocks_of_any_size_give_the_same_table(kind, beats, table, tmp_path, monkeypatch):
    path = table(timed(beats, kind))
    write(tmp_path / "whole.csv", read(path))
    monkeypatch.setattr(table_text, "BLOCK", 9000)
    write(tmp_path / "blocks.csv", read(path))
    assert (tmp_path / "blocks.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("head", range(4000, 4006, 2))
def test_a_letter_that_the_head_cuts_does_not_change_the_encoding(
    encoding, head, beats, table, monkeypatch
):
    monkeypatch.setattr("reservoir_ebm.recordings.text.HEAD_BYTES", head)
    rows = (f"{n / 250},{value},{'安静' * 9}".replace("-", "−") for n, value in enumerate(beats))
    recording = read(table("time,ECG (µV),note\n" + "\n".join(rows), encoding))
    assert recording.units == ("uV",)
    np.testing.assert_array_equal(recording.signal[:, 0], beats)

import html
import json
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from reservoir_ebm import read, write
from reservoir_ebm.cli import filling
from reservoir_ebm.core.spans import spans_of
from reservoir_ebm.recordings import find_recordings


def gaps(path):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(Path(path).read_text(), parse_constant=refuse)["gaps"]


def test_a_damaged_file_is_filled_marked_and_reported(run, damaged):
    before = read(damaged())
    result = run("impute in.csv -o out.csv --json gaps.json --html gaps.html")
    assert (result.code, result.out) == (0, "")
    assert "filled 2 gaps (0.30 s)" in result.err
    assert "--fill-suspect" in result.err

    found = gaps("gaps.json")
    assert [(g["lead"], g["start"], g["stop"], g["cause"]) for g in found] == [
        (0, 2000, 2072, "missing"),
        (0, 3000, 3036, "missing"),
        (0, 5000, 5360, "flat"),
        (0, 9000, 11520, "missing"),
    ]
    assert all(
        g["verdict"] in ("reliable", "uncertain") and g["expected_error"] > 0 for g in found[:2]
    )
    assert [(g["verdict"], g["expected_error"], g["energy"]) for g in found[2:]] == [
        ("kept", None, None),
        ("left_open", None, None),
    ]

    after = read("out.csv")
    assert spans_of(after.filled[:, 0]).tolist() == [[2000, 2072], [3000, 3036]]
    np.testing.assert_array_equal(np.where(after.filled, np.nan, after.signal), before.signal)
    rows = pd.read_csv("out.csv").iloc[2000:2072]
    assert set(rows["ECG_fill"]) == {found[0]["verdict"]}
    assert rows["ECG [mV]"].between(rows["ECG_lower"], rows["ECG_upper"]).all()
    assert Path("gaps.html").read_text("utf-8").count("<figure") == 4


def test_suspect_stretches_and_long_gaps_are_filled_only_on_request(run, damaged):
    damaged()
    result = run("impute in.csv -o out.edf --fill-suspect --max-gap 8 --json -")
    found = json.loads(result.out)["gaps"]
    assert found[2]["cause"] == "flat"
    assert found[2]["verdict"] in ("reliable", "uncertain")
    assert found[3]["verdict"] == "uncertain"
    assert "--fill-suspect replaced 1" in result.err
    assert "left out: the text around the table" in result.err
    assert read("out.edf").filled.sum() == 72 + 36 + 360 + 2520


def test_a_second_run_keeps_the_marks_of_the_first(run, damaged):
    damaged()
    run("impute in.csv -o once")
    assert "2 earlier fills stay marked" in run("impute once -o twice").err
    np.testing.assert_array_equal(read("twice").filled, read("once").filled)
    np.testing.assert_array_equal(read("twice").signal, read("once").signal)


def test_a_folder_goes_on_past_a_bad_file(run, damaged):
    damaged("night/a.csv")
    damaged("night/deep/c.csv")
    Path("night/b.csv").touch()
    for _ in range(2):  # the results of the first run are no inputs of the second
        result = run("impute night -o night/filled --json reports --force")
        assert result.code == 1
        assert "2 of 3 recordings written" in result.err
        assert f"1 failed: {Path('night/b.csv')}" in result.err
    assert read("night/filled/deep/c.csv").filled.any()
    assert len(gaps("reports/a.csv.json")) == 4


def test_two_inputs_of_one_name_do_not_share_a_result(run, damaged):
    damaged("a/x.csv")
    damaged("b/x.csv", "ECG2")
    result = run("impute a/x.csv b/x.csv -o out --force")
    assert (result.code, read("out/x.csv").leads) == (1, ("ECG",))
    assert "the result of another recording" in result.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("in.csv -o in.csv --force", "is an input"),
        ("in.csv -o out.csv --json in.csv --force", "is an input"),
        ("in.csv -o . --force", "is an input"),
        (". -o . --force", "holds the inputs"),
        ("in.csv -o mine.csv", "--force"),
        ("in.csv -o out.csv --html mine.csv", "--force"),
        ("in.csv -o out.csv --json out.csv", "two outputs"),
        ("in.csv -o mine.csv/out.csv", "cannot be written"),
        ("in.csv -o -", "not a plain file"),
        ("in.csv -o out.xlsx", "cannot write .xlsx"),
        ("in.csv mine.csv -o out.csv", "-o names a folder"),
        ("gone.csv -o out.csv", "gone.csv is not a file"),
        ("in.csv -o out.csv --model best", "best"),
        ("in.csv -o out.csv --lead V9", "no lead 'V9'"),
        ("in.csv -o out.csv --max-gap nan", "--max-gap"),
        ("in.csv -o out.csv --fs 0", "--fs"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(line, message, run, damaged, tmp_path):
    damaged()
    Path("mine.csv").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run(f"impute {line}")
    assert result.code == 1
    assert message in result.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("inputs", ["in.csv", "."])
@pytest.mark.parametrize(
    ("stop", "seen_as"),
    [("SIGTERM", KeyboardInterrupt), ("SIGINT", SystemError), ("SIGHUP", OSError)],
)
def test_an_interruption_leaves_nothing_whatever_a_library_makes_of_it(
    inputs, stop, seen_as, run, damaged, tmp_path, monkeypatch, request
):
    def interrupt(*_):
        try:
            signal.raise_signal(getattr(signal, stop, signal.SIGTERM))
        except KeyboardInterrupt:
            raise seen_as from None

    # A shell starts its background jobs with SIGINT ignored.
    request.addfinalizer(partial(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT)))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(filling, "render_list", interrupt)
    paths = {damaged(), damaged("other.csv")}
    result = run(f"impute {inputs} -o new/deep/ --json gaps.json")
    assert (result.code, set(tmp_path.iterdir())) == (130, paths)
    assert "interrupted" in result.err


def test_a_name_stays_text_and_the_page_names_no_patient(run, damaged):
    damaged("Ann_Lee.csv", "=ECG <b>[red]\x1b[2J x")
    result = run("impute Ann_Lee.csv -o out.csv --html page.html")
    assert "=ECG <b>[red]\\x1b[2J x" in result.err
    assert Path("out.csv").read_text().startswith("time,'=ECG")
    page = Path("page.html").read_text("utf-8")
    assert not any(secret in page for secret in ("Ann", "1961-02-03", "[red]"))


@pytest.mark.parametrize(
    ("heading", "option", "shown"),
    [
        ("Doe_Jane_1961-04-02", "", "lead 1"),
        ("ECG JD (Doe)", "", "lead 1"),
        ("ECG_19610402", "", "lead 1"),
        ("ECG Lead II [mV]", "", "ECG Lead II"),
        ("<b>strap", "--lead <B>strap", "<b>strap"),
    ],
)
def test_reports_name_a_lead_only_by_what_it_is_or_as_the_user_did(
    heading, option, shown, run, damaged
):
    damaged(heading=heading)
    listed = run(f"impute in.csv -o out.csv --json - --html page.html {option}").out
    page = Path("page.html").read_text("utf-8")
    assert json.loads(listed)["leads"] == [shown]
    assert f"<span>{html.escape(shown)}</span>" in page
    assert not any(secret in listed + page for secret in ("Doe", "JD ", "19610402"))


def test_the_list_says_which_version_and_model_made_it(run, damaged):
    damaged()
    listed = json.loads(run("impute in.csv -o out.csv --json -").out)
    assert listed["model"] == "default"
    assert run("--version").out == f"reservoir-ebm {listed['version']}\n"


def test_a_folder_run_takes_all_that_it_can_read_and_lists_the_rest(run, damaged):
    recording = read(damaged("ward/a.log"))
    for name in ("b.edf", "c.hea", "d.npy"):
        write(f"ward/{name}", recording)
    Path("ward/b.edf").rename("ward/b.rec")
    Path("ward/c.hea").rename("ward/c.1.hea")
    Path("ward/c.fill").rename("ward/c.1.fill")
    Path("ward/e.xml").write_text("<?xml version='1.0'?>")
    Path("ward/n.hea").write_text("n 1 0.0166 50\nn.dat 16 10/bpm 16 0 0 0 0 HR\n")
    Path("ward/n.dat").write_bytes(bytes(100))
    result = run("impute ward -o out --fs 500")
    assert result.code == 0
    assert "4 of 4 recordings written; 2 other files passed over" in result.err
    assert "e.xml is XML" in result.err
    assert "n.hea has nothing to fill" in result.err
    results = {path.name: read(path).fs for path in find_recordings("out")}
    assert results == dict.fromkeys(["a.log.csv", "b.rec.edf", "c_1.hea", "d.npy"], 360)


def test_help_and_the_list_of_models_import_nothing_heavy():
    code = (
        "import sys; from reservoir_ebm.cli import app\n"
        "app(['impute', '--help'], standalone_mode=False); app(['models'], standalone_mode=False)\n"
        "print(sorted({'torch', 'numpy', 'pandas'} & set(sys.modules)))"
    )
    out = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout
    assert "lsm_rates" in out
    assert out.endswith("[]\n")


def test_compiling_is_explained_once_and_loading_not_at_all(tmp_path):
    (tmp_path / "twice.py").write_text(
        "from reservoir_ebm.cli.loading import Loader\n"
        "from reservoir_ebm.core.compiled import compiled\n"
        "Loader({}, 'default', None).imputer()\n"
        "twice = compiled(lambda x: 2 * x)\n"
        "twice(1), twice(1.0)\n"
    )
    command = [sys.executable, tmp_path / "twice.py"]
    said = [subprocess.run(command, capture_output=True, check=True).stderr for _ in range(2)]
    assert [each.count(b"Compiling") for each in said] == [1, 0]

import re
import runpy
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import reservoir_ebm
from reservoir_ebm.datasets.public import NSRDB, nsrdb
from reservoir_ebm.errors import InputError

STUDY = Path(__file__).parents[2] / "scripts" / "study.py"


class Ranges(BaseHTTPRequestHandler):
    """Serves the server's folder as PhysioNet does, in ranges, and counts the bytes."""

    def do_HEAD(self):
        path = self.server.folder / self.path.lstrip("/")
        if not path.is_file():
            self.send_error(404)
            return b""
        body, wanted = path.read_bytes(), self.headers.get("Range")
        self.send_response(206 if wanted else 200)
        if wanted:
            first, last = map(int, wanted.removeprefix("bytes=").split("-"))
            self.send_header("Content-Range", f"bytes {first}-{last}/{len(body)}")
            body = body[first : last + 1]
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        body = self.do_HEAD()
        self.server.sent += len(body)
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def physionet(tmp_path_factory, save_record, heartbeat):
    """One record of 24 MB; a real one has 33."""
    with HTTPServer(("127.0.0.1", 0), Ranges) as server:
        server.folder, server.sent = tmp_path_factory.mktemp("physionet"), 0
        server.url = f"http://127.0.0.1:{server.server_port}/"
        record = save_record(server.folder / NSRDB / "16265", np.c_[heartbeat, -heartbeat])
        header, samples = record.with_suffix(".hea"), record.with_suffix(".dat")
        header.write_text(header.read_text().replace(" 108000", f" {56 * 108000}"))
        samples.write_bytes(56 * samples.read_bytes())
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def closed_url():
    with socket.socket() as held:  # bound, so that nothing else takes it, but not listening
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/"


def test_nsrdb_fetches_only_its_stretch_and_only_once(physionet, closed_url, heartbeat, tmp_path):
    asked = {"records": [16265], "lead": 1, "start_s": 10, "seconds": 20, "cache": tmp_path}
    before = physionet.sent
    for url in (physionet.url, closed_url):
        (segment,) = nsrdb(**asked, url=url)
        np.testing.assert_allclose(segment.signal, -heartbeat[3600:10800])
        assert (segment.fs, segment.start_s) == (360, 10)
    assert 0 < physionet.sent - before < 6e6  # wfdb reads ahead by 5 MB


def test_training_on_nsrdb(train, plain, physionet, tmp_path):
    line = f"data=nsrdb data.records=16265 data.url={physionet.url} data.cache={tmp_path}"
    metrics = train(tmp_path / "run", line).contents()["metrics"]
    assert metrics["mae"] == pytest.approx(plain["metrics"]["mae"], rel=1e-3)


def test_nsrdb_says_when_it_is_offline(train, closed_url, tmp_path):
    run = train(tmp_path / "run", f"data=nsrdb data.url={closed_url} data.cache={tmp_path}")
    assert run.status.startswith(f"Error: NSRDB record 16265 is not cached, and {closed_url}")
    assert "offline" in run.status


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"records": [1]}, "NSRDB has no record 1"),
        ({"records": [16265], "lead": 2}, "has no lead 2"),
        ({"records": [16265], "start_s": 1e6}, "too short"),
    ],
)
def test_nsrdb_names_what_it_lacks(physionet, tmp_path, asked, cause):
    with pytest.raises(InputError, match=cause):
        nsrdb(**asked, cache=tmp_path, url=physionet.url)


def test_a_damaged_cache_is_fetched_again(physionet, heartbeat, tmp_path):
    asked = {"records": 16265, "seconds": 5, "cache": tmp_path, "url": physionet.url}
    nsrdb(**asked)
    (cached,) = tmp_path.rglob("*.npz")
    cached.write_bytes(cached.read_bytes()[:500])
    np.testing.assert_allclose(nsrdb(**asked)[0].signal, heartbeat[:1800])


def test_training_on_mixed_formats_rates_and_units_skips_missing_samples(
    train, heartbeat, tmp_path
):
    signal, folder = heartbeat[:21600], tmp_path / "records"
    folder.mkdir()
    reservoir_ebm.write(folder / "a.edf", reservoir_ebm.Recording(signal, 360, units=("mV",)))
    holed = 1000 * signal[::2]
    holed[54 * 180 : 56 * 180] = np.nan
    table = pd.DataFrame({"time": np.arange(len(holed)) / 180, "ECG [uV]": holed})
    table.to_csv(folder / "b.csv", index=False)
    run = train(tmp_path / "run", f"data=wfdb data.records={folder}")
    assert run.contents()["metrics"]["unit"] == "mV"
    windows = pd.read_csv(run.folder / "windows.csv")
    lines = windows.groupby("record").mae_linear.median()
    assert lines["b"] == pytest.approx(lines["a"], rel=0.25)
    assert set(windows[windows.start_s.between(54, 56)].record) == {"a"}


@pytest.fixture
def study(monkeypatch, capsys):
    """Runs the script of `make study`, and returns the command that it would train with."""

    def run(*arguments):
        commands = []
        monkeypatch.setattr("subprocess.call", lambda command: commands.append(command) or 0)
        monkeypatch.setattr("sys.argv", ["study", *arguments])
        with pytest.raises(SystemExit) as stop:
            runpy.run_path(str(STUDY), run_name="__main__")
        return stop.value.code or " ".join(commands[0][1:]), capsys.readouterr().err

    return run


def test_the_study_takes_the_papers_records_from_a_folder_or_refuses_it(study, tmp_path):
    (tmp_path / "qtdb").mkdir()
    for record in (16265, 16272, 16273, 16420):
        assert "does not hold the records" in study("--records", str(tmp_path))[0]
        (tmp_path / "qtdb" / f"sel{record}.hea").touch()
    command, said = study("--records", str(tmp_path))
    assert command.count("sel16") == 4 and not said
    assert re.search(r"experiment=paper model=(\w+,){5}\w+ gap=10,20,50 data=wfdb", command)


def test_the_study_fetches_the_papers_records_or_says_that_it_could_not(
    study, physionet, closed_url, save_record, heartbeat, tmp_path
):
    command, said = study(f"data.url={closed_url}", f"data.cache={tmp_path}")
    assert "data=demo" in command and "paper-embedded" in command and "data.url" not in command
    assert said.count("NOT the paper's records") == 2
    for record in ("16272", "16273", "16420"):
        save_record(physionet.folder / NSRDB / record, heartbeat[:3600])
    command, said = study(f"data.url={physionet.url}", f"data.cache={tmp_path}")
    assert "data=nsrdb" in command and "NOT" not in said

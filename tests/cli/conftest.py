from types import SimpleNamespace

import pytest
from sleepecg import get_toy_ecg

from reservoir_ebm.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def command(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return command


@pytest.fixture
def damaged(tmp_path):
    """Saves 40 s of ECG with lost rows, empty cells, a flat second and 7 s lost."""

    def save(name="in.csv", heading="ECG [mV]"):
        cells = [f"{value:.3f}" for value in get_toy_ecg()[0][:14400]]
        cells[3000:3036], cells[5000:5360] = [""] * 36, ["0"] * 360
        kept = [n for n in range(14400) if not (2000 <= n < 2072 or 9000 <= n < 11520)]
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        rows = "".join(f"{n / 360:.4f},{cells[n]}\n" for n in kept)
        path.write_text(f"Patient: Ann Lee\nBorn 1961-02-03\ntime,{heading}\n{rows}", "utf-8")
        return path

    return save

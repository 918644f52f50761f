"""Whole commands, each in a new process."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from measure import ONCE, Case, Cost, Works, process

from cases.inputs import damaged_file

HOUR_S = 3600
QUICK_TRAINING = ("trainer.max_epochs=1", "calibration.gaps=80", "calibration.per_strip=10")

command = partial(process, "reservoir-ebm")


def _short(name: str) -> Path:
    return damaged_file(name, 20, leads=1)


def _impute(path: Path, *options: str, **settings: str) -> Cost:
    return command("impute", path, "-o", f"out{path.suffix}", "--force", *options, **settings)


def _start(name: str) -> Callable[[int], Works]:
    peer = partial(process, "python", "-c", "import torch")
    return lambda _: {"ours": partial(_impute, _short(name)), "`import torch`": peer}


def first(_: int) -> Works:
    path = _short("in.edf")
    return {"ours": lambda: _impute(path, NUMBA_CACHE_DIR=mkdtemp(dir="."))}


def _file(name: str, seconds: float, *options: str, **shape: int) -> Callable[[int], Works]:
    return lambda n: {"ours": partial(_impute, damaged_file(name, seconds * n, **shape), *options)}


def folder(scale: int) -> Works:
    path = _short("in.edf")
    Path("study").mkdir()
    for n in range(10 * scale):
        shutil.copy(path, f"study/{n}.edf")
    return {"ours": lambda: command("impute", "study", "-o", mkdtemp(dir="."))}


def hrv(scale: int) -> Works:
    path = damaged_file("in.edf", 600 * scale)
    return {"ours": partial(command, "hrv", path, "-o", "hrv.csv", "--force")}


def check(scale: int) -> Works:
    return {"ours": partial(command, "check", damaged_file("in.edf", 600 * scale, leads=1))}


def _train(*settings: str) -> Cost:
    return process("reservoir-ebm-train", *settings, f"hydra.run.dir={mkdtemp(dir='.')}/run")


def epoch(scale: int) -> Works:
    path = damaged_file("in.edf", 120 * scale, leads=1).resolve()
    return {"ours": partial(_train, *QUICK_TRAINING, "data=wfdb", f"data.records={path}")}


def _sweep(place: str) -> Cost:
    settings = ("-m", "experiment=demo", "model=esn_tanh_raw,lsm_rates")
    return process("reservoir-ebm-train", *settings, f"hydra.sweep.dir={place}")


def report(_: int) -> Works:
    _sweep("sweep")
    return {"ours": partial(command, "report", "sweep")}


CASES = [
    Case("command/edf", "`impute`, 20 s of EDF", _start("in.edf"), ONCE),
    Case("command/first", "The same, first after an install", first, ONCE),
    Case("command/wfdb", "`impute`, 20 s of WFDB", _start("in.hea"), ONCE),
    Case("command/csv", "`impute`, 20 s of CSV", _start("in.csv"), ONCE),
    Case(
        "command/page",
        "`impute` with `--html` and `--json`, 30 min of two leads",
        _file("in.edf", HOUR_S / 2, "--html", "out.html", "--json", "out.json"),
    ),
    Case("command/folder", "`impute`, 10 files of 20 s", folder),
    Case("command/hrv", "`hrv`, 10 min of two leads", hrv),
    Case("command/check", "`check`, 10 min", check),
    Case("train/epoch", "A run of one epoch, 2 min", epoch),
    Case(
        "train/sweep",
        "Two of the demo's 18 jobs, as a sweep",
        lambda _: {"ours": lambda: _sweep(f"{mkdtemp(dir='.')}/sweep")},
        ONCE,
    ),
    Case("train/report", "`report` on that sweep", report, ONCE),
    Case("long/edf", "`impute`, 2.4 h of two leads, EDF", _file("in.edf", 2.4 * HOUR_S)),
    Case("long/wfdb", "The same, WFDB", _file("in.hea", 2.4 * HOUR_S)),
    Case("long/csv", "The same, CSV", _file("in.csv", 2.4 * HOUR_S)),
    Case(
        "long/fortnight",
        "1.4 days of one lead at 200 Hz, EDF",
        _file("in.edf", 33.6 * HOUR_S, fs=200, leads=1),
    ),
]

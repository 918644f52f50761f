import json
import logging
import os
import signal
import sys
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import torch
import wfdb

from reservoir_ebm.training.launch.app import main

TINY = """
    data.seconds=60 reservoir.units=16 window=64 sampler.stride=64 sampler.batch_size=32
    trainer.max_epochs=1 trainer.enable_progress_bar=false calibration.gaps=0
"""


@contextmanager
def process_restored():
    """Hydra takes over logging, and Lightning ignores Ctrl-C once it has had one."""
    root, interrupt = logging.getLogger(), signal.getsignal(signal.SIGINT)
    with patch.object(root, "handlers", []), patch.object(root, "level", root.level):
        try:
            with patch.dict(os.environ):
                yield
        finally:
            signal.signal(signal.SIGINT, interrupt)


def contents(folder):
    """What a run computed, to compare bit for bit."""
    found = {"metrics": json.loads((folder / "metrics.json").read_text())}
    found["windows"] = (folder / "windows.csv").read_text()
    for name in ("best", "last"):
        stored = torch.load(folder / "checkpoints" / f"{name}.ckpt", weights_only=True)
        found[name] = {key: value.tolist() for key, value in stored["state_dict"].items()}
    return found


@pytest.fixture(scope="session")
def train():
    """Runs `reservoir-ebm-train` in this process. `status` is None, or what it exits with."""

    def command(folder, line="", tiny=TINY):
        key = "hydra.sweep.dir" if line.startswith(("-m", "search=")) else "hydra.run.dir"
        flags = [word for word in line.split() if word.startswith("-")]
        words = {w.partition("=")[0]: w for w in f"{tiny} {line}".split() if w not in flags}
        arguments, status = [*flags, *words.values(), f"{key}='{folder}'"], None
        with process_restored(), patch.object(sys, "argv", ["train", *arguments]):
            try:
                main()
            except SystemExit as stop:
                status = stop.code
        return SimpleNamespace(status=status, folder=folder, contents=lambda: contents(folder))

    return command


@pytest.fixture(scope="session")
def computed():
    return contents


@pytest.fixture(scope="session")
def plain(train, tmp_path_factory):
    """The tiny run, with nothing changed."""
    return train(tmp_path_factory.mktemp("plain")).contents()


@pytest.fixture(scope="session")
def save_record():
    def save(path, signal, fs=360):
        path.parent.mkdir(parents=True, exist_ok=True)
        leads = np.reshape(signal, (len(signal), -1))
        count = leads.shape[1]
        options = {"fmt": ["16"] * count, "adc_gain": [200] * count, "baseline": [0] * count}
        names = ["II", "V1"][:count]
        wfdb.wrsamp(path.name, fs, ["mV"] * count, names, leads, write_dir=path.parent, **options)
        return path

    return save

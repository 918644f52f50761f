import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import reservoir_ebm
from reservoir_ebm.evaluation.baselines import linear
from reservoir_ebm.evaluation.patients import TESTING, TRAINING
from reservoir_ebm.zoo import WEIGHTS
from reservoir_ebm.zoo.catalogue import MODELS


class Trap:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.fixture
def stored():
    return torch.load(WEIGHTS / "esn_tanh_pca.ckpt", weights_only=True)


def test_the_zoo_is_whole_and_small():
    assert {path.stem for path in WEIGHTS.iterdir()} == set(MODELS)
    assert sum(path.stat().st_size for path in WEIGHTS.iterdir()) <= 10e6
    assert not set(TESTING["mitdb"]) & {*TRAINING["mitdb"], "201"}


@pytest.mark.parametrize("name", MODELS)
def test_every_model_beats_the_line_on_half_second_gaps(heartbeat, name):
    hidden = np.arange(len(heartbeat)) % 1801 > 1620
    damaged = np.where(hidden, np.nan, heartbeat)
    filled = reservoir_ebm.load(name).impute(damaged, 360).signal
    assert np.abs(filled - heartbeat).sum() < np.abs(linear(damaged, 360) - heartbeat).sum()


def test_a_new_process_gives_the_same_fill_without_lightning(default_model, heartbeat, tmp_path):
    damaged = np.where(np.arange(7200) % 2000 > 1900, np.nan, heartbeat[:7200])
    np.save(tmp_path / "in.npy", damaged)
    code = (
        "import sys, numpy, reservoir_ebm;"
        "numpy.save('out', reservoir_ebm.load().impute(numpy.load('in.npy'), 360).upper);"
        "sys.exit(bool({'lightning', 'hydra'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    here = default_model.impute(damaged, 360).upper
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), here, atol=1e-5)


def test_a_checkpoint_never_runs_code(stored, tmp_path):
    made, path = tmp_path / "made", tmp_path / "bad.ckpt"
    torch.save(stored | {"extra": Trap(made)}, path)
    with pytest.raises(ValueError, match="not a reservoir_ebm checkpoint"):
        reservoir_ebm.load(path)
    stored["hyper_parameters"]["model"]["head"] = {"_target_": "os.mkdir", "path": str(made)}
    torch.save(stored, path)
    with pytest.raises(ValueError, match="not a known head"):
        reservoir_ebm.load(path)
    assert not made.exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda stored: stored.pop("reservoir_ebm_format"), "no format version"),
        (lambda stored: stored.update(reservoir_ebm_format=99), "format 99"),
        (lambda stored: stored["state_dict"].popitem(), "corrupt"),
        (
            lambda stored: stored["state_dict"]["model.reservoir.weights"].fill_(np.nan),
            "not finite",
        ),
    ],
)
def test_a_foreign_checkpoint_is_refused_with_the_cause(stored, tmp_path, change, cause):
    change(stored)
    torch.save(stored, tmp_path / "bad.ckpt")
    with pytest.raises(ValueError, match=cause):
        reservoir_ebm.load(tmp_path / "bad.ckpt")


def test_damaged_bytes_are_refused(tmp_path):
    whole = (WEIGHTS / "default.ckpt").read_bytes()
    middle = len(whole) // 2
    for damaged in (b"", whole[:middle], whole[:middle] + b"x" * 999 + whole[middle + 999 :]):
        (tmp_path / "bad.ckpt").write_bytes(damaged)
        with pytest.raises(ValueError, match="corrupt"):
            reservoir_ebm.load(tmp_path / "bad.ckpt")


def test_an_unknown_name_lists_the_models():
    with pytest.raises(ValueError, match="lsm_rates"):
        reservoir_ebm.load("lsm")

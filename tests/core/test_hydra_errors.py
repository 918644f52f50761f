import os

import pytest
from hydra.utils import instantiate
from omegaconf import OmegaConf

from reservoir_ebm.core.hydra_errors import FULL_ERROR, plain_errors
from reservoir_ebm.errors import InputError

CONFIG = OmegaConf.create({"path": "???", "count": {"_target_": "builtins.int", "_args_": ["x"]}})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: CONFIG.path, "Error: path has no value; give path=..."),
        (lambda: instantiate(CONFIG.count), "Error: count: invalid literal for int()"),
    ],
)
def test_a_mistake_ends_in_its_cause(monkeypatch, mistake, message):
    monkeypatch.delenv(FULL_ERROR, raising=False)
    with pytest.raises(SystemExit) as stop, plain_errors():
        mistake()
    assert stop.value.code.startswith(message)
    assert FULL_ERROR not in os.environ


def test_a_bug_keeps_its_traceback_and_so_does_a_mistake_on_request(monkeypatch):
    with pytest.raises(ZeroDivisionError), plain_errors():
        raise ZeroDivisionError
    monkeypatch.setenv(FULL_ERROR, "1")
    with pytest.raises(InputError), plain_errors():
        raise InputError("no such file")

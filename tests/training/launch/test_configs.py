from importlib.resources import files

import numpy as np
import pytest
from hydra import compose, initialize_config_module
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.utils import get_object
from omegaconf import OmegaConf

import reservoir_ebm.training.launch.app  # noqa: F401 (registers the resolver of job names)
from reservoir_ebm.datasets.splits import Split
from reservoir_ebm.heads import Strip
from reservoir_ebm.training.launch.settings import targets
from reservoir_ebm.zoo.build import build_model

CONF = files("reservoir_ebm.conf")
WAVE = np.sin(np.arange(300) / 5)
LIGHTNING = ("callbacks", "logger", "optimizer", "schedule")
REQUIRED = ("++data.records=here", "++data.path=here", "++data.fs=100")
CHOICES = [
    f"{group}={path.name.removesuffix('.yaml')}"
    for group in ("model", "head", "data", "trainer", "experiment", "search", *LIGHTNING)
    for path in sorted((CONF / group).iterdir(), key=str)
]


def composed(*overrides):
    with initialize_config_module("reservoir_ebm.conf", version_base="1.3"):
        config = compose("train", [*overrides, *REQUIRED], return_hydra_config=True)
    own = OmegaConf.masked_copy(config, [key for key in config if key != "hydra"])
    return OmegaConf.to_container(own, resolve=True, throw_on_missing=True), config.hydra


@pytest.mark.parametrize("choice", CHOICES)
def test_every_config_composes_into_a_model(choice):
    settings, hydra = composed(choice)
    assert all(callable(get_object(target)) for target in targets(settings))
    model = build_model(settings)
    drive = model.head.drive(Strip.of(np.where(np.arange(300) == 150, np.nan, WAVE), 100))
    assert model.reservoir(drive[None]).std(1).max() > 0
    Split(**settings["split"])
    group, _, name = choice.partition("=")
    if group == "model":
        assert settings["name"] == name
    if group == "search":
        assert settings["test"] is False
        for key, space in (hydra.sweeper.params or {}).items():
            assert key.removeprefix("reservoir.") in settings["reservoir"]
            assert OverridesParser.create().parse_override(f"{key}={space}").is_interval_sweep()


def test_the_paper_preset_has_the_papers_numbers():
    esn, lsm = (
        composed("experiment=paper", f"model={m}")[0] for m in ("esn_tanh_pca", "lsm_rates")
    )
    for part, numbers in [
        (esn["reservoir"], {"units": 256, "density": 0.1, "spectral_radius": 0.9, "leak": 1 / 20}),
        (esn["head"], {"kappa": 0.3, "rank": 4, "margin": 2, "decoder_weight": 0.4, "pca": True}),
        (esn["sampler"], {"fs": 100, "window": 256, "stride": 128, "batch_size": 64}),
        (esn["optimizer"], {"lr": 3e-4, "weight_decay": 1e-5}),
        (esn["trainer"], {"max_epochs": 8}),
        (esn["split"], {"by": "random", "shares": [0.7, 0.15, 0.15]}),
        (lsm["reservoir"], {"tau_membrane": 20, "tau_synapse": 5, "spectral_radius": 0.7}),
    ]:
        assert {key: part[key] for key in numbers} == numbers

"""`reservoir-ebm-dynamics experiment=NAME seed=3`."""

import logging
from contextlib import closing
from importlib.resources import files
from pathlib import Path

import hydra
import torch
from hydra.core.hydra_config import HydraConfig
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig

from reservoir_ebm.core.garbage import rare_collections
from reservoir_ebm.core.hydra_errors import cause_of, plain_errors
from reservoir_ebm.core.validation import check_int
from reservoir_ebm.dynamics.experiments import Experiment
from reservoir_ebm.dynamics.experiments.run_folder import RunFolder
from reservoir_ebm.errors import InputError

CONFIG_DIR = str(files("reservoir_ebm.conf") / "dynamics")

log = logging.getLogger("dynamics")


def build(config: DictConfig) -> Experiment:
    try:
        experiment = instantiate(config.experiment, _convert_="all")
    except InstantiationException as error:
        raise InputError(cause_of(error)) from None
    if not isinstance(experiment, Experiment):
        raise InputError("experiment must name an experiment; --help lists them")
    return experiment


def run(config: DictConfig, name: str, path: Path) -> dict[str, float | None]:
    """Run the experiment into the folder `path`, and return its headline numbers."""
    experiment, seed = build(config), check_int("seed", config.seed, 0)
    with closing(RunFolder(path)) as folder, torch.no_grad():
        return folder.metrics({"experiment": name, "seed": seed, **experiment.run(seed, folder)})


@hydra.main(config_path=CONFIG_DIR, config_name="config", version_base="1.3")
def _job(config: DictConfig) -> None:
    runtime = HydraConfig.get().runtime
    log.info("Running %s into %s", runtime.choices["experiment"], runtime.output_dir)
    numbers = run(config, runtime.choices["experiment"], Path(runtime.output_dir))
    for name, value in numbers.items():
        log.info("%s = %s", name, "not found" if value is None else f"{value:.4g}")


def main() -> None:
    with plain_errors(), rare_collections():
        _job()

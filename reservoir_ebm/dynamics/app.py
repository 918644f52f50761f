"""`reservoir-ebm-dynamics experiment=NAME seed=3`."""

import logging
import os
import sys
from importlib.resources import files
from pathlib import Path

import hydra
import torch
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from reservoir_ebm.dynamics.arrays import whole
from reservoir_ebm.dynamics.experiment import Experiment
from reservoir_ebm.dynamics.run_folder import RunFolder
from reservoir_ebm.errors import InputError

CONFIG_DIR = str(files("reservoir_ebm.conf") / "dynamics")

log = logging.getLogger("dynamics")


def build(config: DictConfig) -> Experiment:
    try:
        experiment = instantiate(config.experiment, _convert_="all")
    except InstantiationException as error:
        cause = error.__cause__ or error
        key = str(error).partition("full_key: ")[2] or "experiment"
        raise InputError(f"{key}: {cause}") from None
    if not isinstance(experiment, Experiment):
        raise InputError("experiment must name an experiment; --help lists them")
    return experiment


def run(config: DictConfig, name: str, path: Path) -> dict[str, float | None]:
    """Run the experiment into the folder `path`, and return its headline numbers."""
    experiment, seed = build(config), whole(config.seed, "seed", least=0)
    with RunFolder(path) as folder, torch.no_grad():
        return folder.metrics({"experiment": name, "seed": seed, **experiment.run(seed, folder)})


@hydra.main(config_path=CONFIG_DIR, config_name="config", version_base="1.3")
def _job(config: DictConfig) -> None:
    runtime = HydraConfig.get().runtime
    log.info("Running %s into %s", runtime.choices["experiment"], runtime.output_dir)
    numbers = run(config, runtime.choices["experiment"], Path(runtime.output_dir))
    for name, value in numbers.items():
        log.info("%s = %s", name, "not found" if value is None else f"{value:.4g}")


def main() -> None:
    wants_traceback = os.environ.get("HYDRA_FULL_ERROR") == "1"
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Or Hydra prints a traceback before we see the error.
    try:
        _job()
    except (InputError, HydraException, OmegaConfBaseException, OSError) as error:
        if wants_traceback:
            raise
        sys.exit(f"error: {str(error).partition('Config search path:')[0].strip()}")

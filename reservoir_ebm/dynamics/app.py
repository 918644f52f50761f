"""`reservoir-ebm-dynamics experiment=NAME seed=3`: the runner of every experiment."""

import logging
from importlib.resources import files
from pathlib import Path
from typing import Any

import hydra
import torch
from hydra.core.hydra_config import HydraConfig
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig
from torch.utils.tensorboard import SummaryWriter

from reservoir_ebm.core.atomic import atomic
from reservoir_ebm.core.export import to_json
from reservoir_ebm.core.garbage import rare_collections
from reservoir_ebm.core.hydra_errors import cause_of, plain_errors
from reservoir_ebm.core.validation import check_int
from reservoir_ebm.dynamics.experiments import Experiment
from reservoir_ebm.dynamics.learning.storage import save
from reservoir_ebm.errors import InputError

CONFIG_DIR = str(files("reservoir_ebm.conf") / "dynamics")
METRICS_VERSION = 1

log = logging.getLogger("dynamics")


def build(config: DictConfig) -> Experiment:
    try:
        experiment = instantiate(config.experiment, _convert_="all")
    except InstantiationException as error:
        raise InputError(cause_of(error)) from None
    if not isinstance(experiment, Experiment):
        raise InputError("experiment must name an experiment; --help lists them")
    return experiment


@torch.no_grad()
def run(config: DictConfig, name: str, folder: Path) -> None:
    """Leave metrics.json, model.pt, figures and TensorBoard events in `folder`."""
    experiment, seed = build(config), check_int("seed", config.seed, 0)
    result = experiment.run(range(seed, seed + experiment.repeats))
    metrics = _plain(result.metrics)
    save(result.model, folder / "model.pt")
    with atomic(folder / "metrics.json") as part:
        about = {"format_version": METRICS_VERSION, "experiment": name, "seed": seed}
        part.write_text(to_json(about | metrics), encoding="utf-8")
    with SummaryWriter(str(folder)) as events:
        for title, figure in result.figures.items():
            with atomic(folder / f"{title}.png") as part:
                figure.savefig(part)
            events.add_figure(title, figure, close=False)
        for key, value in metrics.items():
            if isinstance(value, int | float):
                log.info("%s = %.4g", key, value)
                events.add_scalar(f"result/{key}", value)
            elif value is None:
                log.info("%s was not found", key)


def _plain(value: Any) -> Any:
    """Tensors become lists, and complex numbers [re, im] pairs."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, torch.Tensor):
        return (torch.view_as_real(value) if value.is_complex() else value).tolist()
    return [_plain(item) for item in value] if isinstance(value, list) else value


@hydra.main(config_path=CONFIG_DIR, config_name="config", version_base="1.3")
def _job(config: DictConfig) -> None:
    runtime = HydraConfig.get().runtime
    log.info("Running %s into %s", runtime.choices["experiment"], runtime.output_dir)
    run(config, runtime.choices["experiment"], Path(runtime.output_dir))


def main() -> None:
    with plain_errors(), rare_collections():
        _job()

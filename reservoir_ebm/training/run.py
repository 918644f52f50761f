"""One run, from its config to its folder: train, calibrate, test."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import torch
from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate
from lightning import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import TensorBoardLogger
from omegaconf import DictConfig, OmegaConf

from reservoir_ebm.errors import InputError
from reservoir_ebm.training.calibrate import calibrate
from reservoir_ebm.training.datamodule import GapData
from reservoir_ebm.training.module import GapModule
from reservoir_ebm.training.monitor import Monitor
from reservoir_ebm.training.results import save_test_results, write_json
from reservoir_ebm.training.splits import Split
from reservoir_ebm.zoo.checkpoint import read_checkpoint

log = logging.getLogger(__name__)


def run(config: DictConfig, folder: Path) -> dict[str, Any]:
    """Returns the contents of `metrics.json`. A folder's unfinished run goes on where it stopped."""
    settings = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))  # fmt: skip
    del settings["preset"]
    if finished := _finished(folder, settings):
        log.info("%s is finished already", folder)
        return finished
    torch.set_num_threads(config.threads)
    torch.manual_seed(config.seed)
    module = _module(settings)
    sources, noise = _built(config.data), _built(config.noise)
    data = GapData(
        sources, Split(**settings["split"]), _built(config.sampler, noise=noise), config.seed
    )

    checkpoints = folder / "checkpoints"
    best, last = checkpoints / "best.ckpt", checkpoints / "last.ckpt"
    if last.exists():
        read_checkpoint(last)  # a damaged one is refused by name
    trainer, logger = _trainer(settings, folder)
    if trainer.is_global_zero:
        (folder / "metrics.json").unlink(missing_ok=True)
        write_json(folder / "run.json", {"config": settings})
    trainer.fit(
        module, datamodule=data, ckpt_path=last if last.exists() else None, weights_only=True
    )
    if not trainer.is_global_zero:
        return {}

    module.cpu().eval()
    loaded_step = None
    for path in (last, best):  # the best comes last, and stays in the module for the test
        stored = read_checkpoint(path)
        if stored["global_step"] != loaded_step:
            loaded_step = stored["global_step"]
            module.load_state_dict(stored["state_dict"])
            calibrate(
                module.model, data.sampler.validation_sources(), noise, **settings["calibration"]
            )
        torch.save(stored | {"state_dict": module.state_dict()}, path.with_suffix(".part"))
        path.with_suffix(".part").replace(path)

    figures = _figures(module, data, folder)
    units = {source.unit for source in sources}
    metrics = {"model": config.name, "gap": config.gap, "seed": config.seed, **figures}
    metrics |= {"unit": units.pop() if len(units) == 1 else "", "config": settings}
    numbers = {f"result/{name}": value for name, value in figures.items() if value is not None}
    logger.log_hyperparams(settings, numbers)
    logger.finalize("success")
    write_json(folder / "metrics.json", metrics)
    return metrics


def _finished(folder: Path, settings: dict[str, Any]) -> dict[str, Any] | None:
    """The folder's metrics, if they are this run's. Only the trainer may change in a folder."""
    if not (folder / "run.json").exists():
        return None
    before = json.loads((folder / "run.json").read_text("utf-8"))["config"]
    changed = {name for name in before | settings if before.get(name) != settings.get(name)}
    if other := sorted(changed - {"trainer", "threads"}):
        raise InputError(f"{folder} holds a run with another {', '.join(other)}; use a new folder")
    metrics = folder / "metrics.json"
    same = before["trainer"]["max_epochs"] == settings["trainer"]["max_epochs"]
    return json.loads(metrics.read_text("utf-8")) if same and metrics.exists() else None


def _built(node: DictConfig, **extra: Any) -> Any:
    try:
        return instantiate(node, _convert_="all", _partial_=True)(**extra)
    except (InstantiationException, TypeError) as error:
        raise InputError(f"{node._target_} cannot be built: {error.__cause__ or error}") from error


def _module(settings: dict[str, Any]) -> GapModule:
    model = {name: settings[name] for name in ("reservoir", "head")}
    try:
        for target in _targets(model):  # a config is the user's own, so its classes are imported
            get_object(target)
        return GapModule(model, settings["optimizer"], settings["seed"])
    except (ImportError, TypeError) as error:
        raise InputError(f"the model cannot be built: {error}") from error


def _targets(node: Any) -> Iterator[str]:
    if isinstance(node, dict) and "_target_" in node:
        yield node["_target_"]
    for child in (
        node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    ):
        yield from _targets(child)


def _trainer(settings: dict[str, Any], folder: Path) -> tuple[Trainer, TensorBoardLogger]:
    logger = TensorBoardLogger(folder, name="", version="tensorboard", default_hp_metric=False)
    savers = [
        ModelCheckpoint(folder / "checkpoints", name, monitor, enable_version_counter=False)
        for name, monitor in (("best", settings["monitor"]), ("last", None))
    ]
    trainer = Trainer(
        logger=logger,
        callbacks=[Monitor(), *savers],
        default_root_dir=folder,
        num_sanity_val_steps=0,
        log_every_n_steps=1,
        enable_model_summary=False,
        reload_dataloaders_every_n_epochs=1,
        use_distributed_sampler=False,
        **settings["trainer"],
    )
    return trainer, logger


def _figures(module: GapModule, data: GapData, folder: Path) -> dict[str, Any]:
    """The best checkpoint on validation and on test data, encoded anew on the CPU."""
    val, test = (
        [
            result
            for batch in data.batches(stage)
            for result in module.fill(type(batch)(batch.examples))
        ]
        for stage in ("val", "test")
    )
    errors = [error for result in val for error in result.errors().tolist()]
    figures = save_test_results(folder, module.model, test) | {"val_mae": sum(errors) / len(errors)}
    if (beta := getattr(module.model.head, "beta", None)) is not None:
        figures |= {"beta_min": round(float(beta[0]), 3), "beta_max": round(float(beta[1]), 3)}
    return figures

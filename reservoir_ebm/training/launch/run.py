"""One run, from its config to its folder: train, calibrate, test."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from reservoir_ebm.datasets.splits import Split
from reservoir_ebm.errors import InputError
from reservoir_ebm.runs.folder import write_json
from reservoir_ebm.training.calibrate import calibrate
from reservoir_ebm.training.datamodule import GapDataModule
from reservoir_ebm.training.module import GapModule
from reservoir_ebm.training.results import save_results
from reservoir_ebm.training.samplers.examples import Batch
from reservoir_ebm.training.trainer import make_trainer
from reservoir_ebm.zoo.checkpoint import read_checkpoint

LATE_IMPORTS = ("networkx", "torch.utils.tensorboard")


def run(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Returns the contents of `metrics.json`. An unfinished run goes on where it stopped."""
    torch.set_num_threads(1)  # until training has started its processes
    torch.manual_seed(settings["seed"])
    module = _module(settings)
    segments, noise = _built(settings["data"]), _built(settings["noise"])
    sampler = _built(settings["sampler"], noise=noise)
    data = GapDataModule(segments, Split(**settings["split"]), sampler, settings["seed"])

    checkpoints = folder / "checkpoints"
    best, last = checkpoints / "best.ckpt", checkpoints / "last.ckpt"
    if last.exists():
        read_checkpoint(last)  # a damaged one is refused by name
    trainer, logger = make_trainer(settings, folder)
    (folder / "metrics.json").unlink(missing_ok=True)
    write_json(folder / "run.json", {"config": settings})
    try:
        trainer.fit(
            module, datamodule=data, ckpt_path=last if last.exists() else None, weights_only=True
        )
    except SystemExit:  # Lightning's answer to Ctrl-C, and to SIGTERM, there with status 0
        raise KeyboardInterrupt from None
    except MisconfigurationException as error:
        raise InputError(f"training cannot go on: {error}") from error

    torch.set_num_threads(settings["threads"])
    module.cpu().eval()
    loaded_step = None
    for path in (last, best):  # the best comes last, and stays in the module for the test
        stored = read_checkpoint(path)
        if stored["global_step"] != loaded_step:
            loaded_step = stored["global_step"]
            module.load_state_dict(stored["state_dict"])
            calibrate(
                module.model, data.sampler.validation_segments(), noise, **settings["calibration"]
            )
        torch.save(stored | {"state_dict": module.state_dict()}, path.with_suffix(".part"))
        path.with_suffix(".part").replace(path)

    figures = _figures(module, data, folder, settings["test"])
    units = {segment.unit for segment in segments}
    metrics = {
        "model": settings["name"],
        "gap": settings["gap"],
        "seed": settings["seed"],
        **figures,
    }
    metrics |= {"unit": units.pop() if len(units) == 1 else "", "config": settings}
    numbers = {f"result/{name}": value for name, value in figures.items() if value is not None}
    logger.log_hyperparams(settings, numbers)
    logger.finalize("success")
    write_json(folder / "metrics.json", metrics)
    return metrics


def preload() -> None:
    """Import what a run would import on its way, so that a sweep's jobs do not each do it."""
    for name in LATE_IMPORTS:
        import_module(name)


def _built(node: dict[str, Any], **extra: Any) -> Any:
    try:
        return instantiate(node, _convert_="all", _partial_=True)(**extra)
    except (InstantiationException, TypeError) as error:
        raise InputError(
            f"{node['_target_']} cannot be built: {error.__cause__ or error}"
        ) from error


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


def _figures(module: GapModule, data: GapDataModule, folder: Path, test: bool) -> dict[str, Any]:
    """The best checkpoint on validation and on test data, encoded anew on the CPU."""
    figures: dict[str, Any] = {}
    for stage, prefix in (("val", "val_"), ("test", ""))[: 1 + test]:
        batches = (Batch(batch.examples) for batch in data.batches(stage))
        results = [result for batch in batches for result in module.fill(batch)]
        figures |= save_results(folder, prefix, module.model, results)
    if (beta := getattr(module.model.head, "beta", None)) is not None:
        figures |= {"beta_min": round(float(beta[0]), 3), "beta_max": round(float(beta[1]), 3)}
    return figures

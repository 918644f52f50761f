"""One run, from its settings to its folder: train, calibrate, test."""

from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from hydra.utils import get_object
from lightning import Trainer
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from reservoir_ebm.core.atomic import atomic
from reservoir_ebm.datasets import Noise, Segment, Split
from reservoir_ebm.errors import InputError
from reservoir_ebm.runs.files import METRICS, write_json
from reservoir_ebm.runs.folder import begin
from reservoir_ebm.training.calibrate import calibrate
from reservoir_ebm.training.datamodule import GapDataModule
from reservoir_ebm.training.launch.settings import build, targets
from reservoir_ebm.training.module import GapModule
from reservoir_ebm.training.results import save_results
from reservoir_ebm.training.samplers.examples import Batch
from reservoir_ebm.training.trainer import make_trainer
from reservoir_ebm.zoo.checkpoint import read_checkpoint

LATE_IMPORTS = ("networkx", "torch.utils.tensorboard")


def run(settings: dict[str, Any], folder: Path) -> None:
    """An unfinished run goes on where it stopped."""
    torch.set_num_threads(1)  # until training has started its processes
    torch.manual_seed(settings["seed"])
    module = _module(settings)
    segments, noise = build(settings["data"]), build(settings["noise"])
    sampler = build(settings["sampler"], noise=noise)
    data = GapDataModule(segments, Split(**settings["split"]), sampler, settings["seed"])

    best, last = (folder / "checkpoints" / name for name in ("best.ckpt", "last.ckpt"))
    if last.exists():
        read_checkpoint(last)  # a damaged one is refused by name
    trainer, logger = make_trainer(settings, folder)
    record = begin(folder, settings)
    _fit(trainer, module, data, last)

    torch.set_num_threads(settings["threads"])
    _calibrate(module.cpu().eval(), (last, best), data, noise, settings)
    metrics = _score(module, data, segments, folder, settings["test"])
    numbers = {f"result/{name}": value for name, value in metrics.items() if value is not None}
    logger.log_hyperparams(settings, numbers)
    logger.finalize("success")
    units = {segment.unit for segment in segments}
    about = {"model": settings["name"], "gap": settings["gap"], "seed": settings["seed"]}
    about["unit"] = units.pop() if len(units) == 1 else ""
    write_json(folder / METRICS, about | metrics | record)


def preload() -> None:
    """Import what a run would import on its way, so that a sweep's jobs do not each do it."""
    for name in LATE_IMPORTS:
        import_module(name)


def _module(settings: dict[str, Any]) -> GapModule:
    model = {name: settings[name] for name in ("reservoir", "head")}
    try:
        for target in targets(model):  # a config is the user's own, so its classes are imported
            get_object(target)
        return GapModule(model, settings["optimizer"], settings["seed"])
    except (ImportError, TypeError) as error:
        raise InputError(f"the model cannot be built: {error}") from error


def _fit(trainer: Trainer, module: GapModule, data: GapDataModule, last: Path) -> None:
    try:
        trainer.fit(
            module, datamodule=data, ckpt_path=last if last.exists() else None, weights_only=True
        )
    except SystemExit:  # Lightning's answer to Ctrl-C, and to SIGTERM, there with status 0
        raise KeyboardInterrupt from None
    except MisconfigurationException as error:
        raise InputError(f"training cannot go on: {error}") from error


def _calibrate(
    module: GapModule,
    paths: tuple[Path, ...],
    data: GapDataModule,
    noise: Noise,
    settings: dict[str, Any],
) -> None:
    """Calibrate each checkpoint in place. The module is left with the weights of the last path."""
    loaded_step, segments = None, data.sampler.validation_segments()
    for path in paths:
        stored = read_checkpoint(path)
        if stored["global_step"] != loaded_step:
            loaded_step = stored["global_step"]
            module.load_state_dict(stored["state_dict"])
            calibrate(module.model, segments, noise, **settings["calibration"])
        with atomic(path) as part:
            torch.save(stored | {"state_dict": module.state_dict()}, part)


def _score(
    module: GapModule, data: GapDataModule, segments: list[Segment], folder: Path, test: bool
) -> dict[str, Any]:
    """The metrics on validation and on test data, encoded anew on the CPU."""
    patients = {segment.name: segment.patient for segment in segments}
    metrics: dict[str, Any] = {}
    for stage, prefix in (("val", "val_"), ("test", ""))[: 1 + test]:
        batches = (Batch(batch.examples) for batch in data.batches(stage))
        results = [result for batch in batches for result in module.fill(batch)]
        metrics |= save_results(folder, prefix, module.model, results, patients)
    return metrics | module.model.head.tuned()

"""One run, from its settings to its folder: train, calibrate, test."""

import inspect
import logging
import shutil
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from hydra.utils import get_object
from lightning import Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from reservoir_ebm.core.atomic import atomic
from reservoir_ebm.core.privacy import keep_private
from reservoir_ebm.datasets import Noise, Segment, Split
from reservoir_ebm.errors import InputError
from reservoir_ebm.imputation.model import Model
from reservoir_ebm.runs.files import BEST, LAST, METRICS, write_json
from reservoir_ebm.runs.folder import begin
from reservoir_ebm.training.calibrate import calibrate
from reservoir_ebm.training.datamodule import GapDataModule
from reservoir_ebm.training.fine_tuning import gain_over, recalibrate, take_fitted_parts
from reservoir_ebm.training.launch.settings import build, load_data, targets
from reservoir_ebm.training.launch.trainer import make_trainer
from reservoir_ebm.training.module import STOPPED_KEY, GapModule
from reservoir_ebm.training.results import save_results
from reservoir_ebm.training.samplers.examples import Batch
from reservoir_ebm.training.scores import errors_of
from reservoir_ebm.zoo import load
from reservoir_ebm.zoo.checkpoint import check_reloads, read_checkpoint

LATE_IMPORTS = ("torch.utils.tensorboard", "sleepecg", "wfdb")

log = logging.getLogger(__name__)


def run(settings: dict[str, Any], folder: Path) -> None:
    """An unfinished run goes on where it stopped."""
    torch.set_num_threads(1)  # until training has started its processes
    torch.manual_seed(settings["seed"])
    module = _module(settings)
    start = load(str(settings["init_from"])).model if "init_from" in settings else None
    if start:
        module.load_state_dict(start.state_dict(prefix="model."))
    segments, noise, provenance = load_data(settings)
    try:
        split = Split(**settings["split"])
        inspect.signature(calibrate).bind_partial(**settings["calibration"])
    except TypeError as error:
        raise InputError(f"the settings of the split or the calibration: {error}") from error
    sampler = build(settings["sampler"], noise=noise)
    data = GapDataModule(segments, split, sampler, settings["seed"])

    best, last = folder / BEST, folder / LAST
    if last.exists():
        read_checkpoint(last)  # a damaged one is refused before the folder is touched
    trainer = make_trainer(settings, folder)
    record = begin(folder, settings, provenance)
    if trainer.world_size == 1:
        torch.set_num_threads(settings["threads"])
    data.start(module)
    untrained = deepcopy(module).eval()
    if not (last.exists() and read_checkpoint(last).get(STOPPED_KEY)):
        _fit(trainer, module, data, last)
    if not last.exists():  # there were no epochs
        trainer.save_checkpoint(last, weights_only=False)
    if not best.exists():  # no epoch was validated
        with atomic(best) as part:
            shutil.copyfile(last, part)

    torch.set_num_threads(settings["threads"])
    module.cpu().eval()
    validation, wanted, outcome = data.sampler.validation_segments(), settings["calibration"], {}
    if start:
        unseen = [*split.segments(segments)["train"], *validation]
        outcome = _finish_tuning(module, start, folder, validation, unseen, noise, settings)
    else:
        if untrained.model.head.tunes():
            untrained.tune(_anew(data, "val"))
        _calibrate(
            module, (last, best), lambda model: calibrate(model, validation, noise, **wanted)
        )
    check_reloads(module.model, module.hparams["model"], data.batches("val", 1)[0].strips[0])
    metrics = _score(module, untrained, data, segments, folder, settings["test"]) | outcome
    numbers = {f"result/{name}": value for name, value in metrics.items() if value is not None}
    for logger in trainer.loggers:
        if isinstance(logger, TensorBoardLogger):  # which shows them beside the settings
            logger.log_hyperparams(settings, numbers)
        else:
            logger.log_hyperparams(settings)
            logger.log_metrics(numbers, trainer.global_step)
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
        for target in targets([model, settings["optimizer"]]):  # the user's own, so imported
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


def _calibrate(module: GapModule, paths: tuple[Path, ...], fit: Callable[[Model], None]) -> None:
    """Calibrate each checkpoint in place. The module is left with the weights of the last path."""
    loaded_step = None
    for path in paths:
        stored = read_checkpoint(path)
        if stored["global_step"] != loaded_step:
            loaded_step = stored["global_step"]
            module.load_state_dict(stored["state_dict"])
            fit(module.model)
        _store(module, path)


def _finish_tuning(
    module: GapModule,
    start: Model,
    folder: Path,
    validation: list[Segment],
    unseen: list[Segment],
    noise: Noise,
    settings: dict[str, Any],
) -> dict[str, Any]:
    """Leave the better of the start and the best epoch in `best.ckpt`, and in the module.

    The start has not seen the training data, so that helps to recalibrate it.
    """
    wanted, gain, won = settings["calibration"], None, False

    def fit(segments: list[Segment], model: Model) -> None:
        take_fitted_parts(model, start)
        recalibrate(model, segments, noise, wanted)

    if trained := settings["trainer"]["max_epochs"] > 0:
        module.load_state_dict(read_checkpoint(folder / BEST)["state_dict"])
        take_fitted_parts(module.model, start)
        gain, won = gain_over(start, module.model, validation, noise, wanted)
        log.info(
            "Training changed the error on validation data by %+.1f%%, %s.",
            -100 * gain,
            "so its weights are taken"
            if won
            else "which is no sure gain: the start's weights are kept",
        )
        paths = (folder / LAST, folder / BEST)[: 1 + won]
        _calibrate(module, paths, partial(fit, validation))
    if not won:
        module.load_state_dict(start.state_dict(prefix="model."))
        fit(unseen, module.model)
        for name in (BEST,) if trained else (BEST, LAST):
            _store(module, folder / name)
    return {"gain_over_start": gain, "kept_start": not won}


def _store(module: GapModule, path: Path) -> None:
    with atomic(path) as part:
        torch.save(read_checkpoint(path) | {"state_dict": module.state_dict()}, part)


def _score(
    module: GapModule,
    untrained: GapModule,
    data: GapDataModule,
    segments: list[Segment],
    folder: Path,
    test: bool,
) -> dict[str, Any]:
    """The metrics on validation and on test data."""
    patients = {segment.name: segment.patient for segment in segments}
    metrics: dict[str, Any] = {}
    for stage, prefix in (("val", "val_"), ("test", ""))[: 1 + test]:
        results, before = (
            [result for batch in _anew(data, stage) for result in one.fill(batch)]
            for one in (module, untrained)
        )
        metrics |= save_results(folder, prefix, module.model, results, errors_of(before), patients)
        for name in ("windows.csv", "examples.npz"):
            keep_private(folder / f"{prefix}{name}", {file for s in segments for file in s.files})
    return metrics | module.model.head.tuned()


def _anew(data: GapDataModule, stage: str) -> Iterator[Batch]:
    """Without the features that training kept, which may be another device's or another head's."""
    return (Batch(batch.examples) for batch in data.batches(stage))

"""One run, from its settings to its folder: train, calibrate, test."""

import inspect
import logging
import shutil
from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from hydra.utils import get_object
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from reservoir_ebm.core.atomic import atomic
from reservoir_ebm.core.export import write_csv
from reservoir_ebm.core.privacy import keep_private
from reservoir_ebm.datasets import Split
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
from reservoir_ebm.training.samplers.examples import Batch
from reservoir_ebm.training.scores import errors_of, metrics_of, save_examples
from reservoir_ebm.zoo import load
from reservoir_ebm.zoo.checkpoint import check_reloads, read_checkpoint

LATE_IMPORTS = ("torch.utils.tensorboard", "sleepecg", "wfdb")

log = logging.getLogger(__name__)


def run(settings: dict[str, Any], folder: Path) -> None:
    """An unfinished run goes on where it stopped."""
    torch.set_num_threads(1)  # until training has started its processes
    torch.manual_seed(settings["seed"])
    _Run(settings, folder).finish()


def preload() -> None:
    """Import what a run would import on its way, so that a sweep's jobs do not each do it."""
    for name in LATE_IMPORTS:
        import_module(name)


class _Run:
    def __init__(self, settings: dict[str, Any], folder: Path) -> None:
        """Whatever can be refused is, before the folder is touched."""
        self.settings, self.folder = settings, folder
        self.best, self.last = folder / BEST, folder / LAST
        self.module = _module(settings)
        self.start = load(str(settings["init_from"])).model if "init_from" in settings else None
        if self.start:
            self.module.load_state_dict(self.start.state_dict(prefix="model."))
        self.segments, self.noise, provenance = load_data(settings)
        try:
            self.split = Split(**settings["split"])
            inspect.signature(calibrate).bind_partial(**settings["calibration"])
        except TypeError as error:
            raise InputError(f"the settings of the split or the calibration: {error}") from error
        sampler = build(settings["sampler"], noise=self.noise)
        self.data = GapDataModule(self.segments, self.split, sampler, settings["seed"])
        if self.last.exists():
            read_checkpoint(self.last)
        self.trainer = make_trainer(settings, folder)
        self.record = begin(folder, settings, provenance)

    def finish(self) -> None:
        module, settings, outcome = self.module, self.settings, {}
        if self.trainer.world_size == 1:
            torch.set_num_threads(settings["threads"])
        self.data.start(module)
        untrained = deepcopy(module).eval()
        self._train()
        torch.set_num_threads(settings["threads"])
        module.cpu().eval()
        if self.start:
            outcome = self._keep_the_better(self.start)
        else:
            if untrained.model.head.tunes():
                untrained.tune(self._anew("val"))
            self._calibrate([self.last, self.best])
        strip = next(self.data.batches("val")).strips[0]
        check_reloads(module.model, module.hparams["model"], strip)
        metrics = self._score(untrained, "val", "val_")
        metrics |= self._score(untrained, "test", "") if settings["test"] else {}
        self._report(metrics | module.model.head.tuned() | outcome)

    def _train(self) -> None:
        fit = partial(self.trainer.fit, self.module, datamodule=self.data, weights_only=True)
        try:
            if not self.last.exists():
                fit()
            elif not read_checkpoint(self.last).get(STOPPED_KEY):
                fit(ckpt_path=self.last)
        except SystemExit:  # Lightning's answer to Ctrl-C, and to SIGTERM, there with status 0
            raise KeyboardInterrupt from None
        except MisconfigurationException as error:
            raise InputError(f"training cannot go on: {error}") from error
        if not self.last.exists():  # there were no epochs
            self.trainer.save_checkpoint(self.last, weights_only=False)
        if not self.best.exists():  # no epoch was validated
            with atomic(self.best) as part:
                shutil.copyfile(self.last, part)

    def _calibrate(self, paths: list[Path]) -> None:
        """Each checkpoint, in place. The module is left with the weights of the last path."""
        model, wanted, loaded_step = self.module.model, self.settings["calibration"], None
        validation = self.data.sampler.validation_segments()
        for path in paths:
            stored = read_checkpoint(path)
            if stored["global_step"] != loaded_step:
                loaded_step = stored["global_step"]
                self.module.load_state_dict(stored["state_dict"])
                if self.start:
                    take_fitted_parts(model, self.start)
                    recalibrate(model, validation, self.noise, wanted)
                else:
                    calibrate(model, validation, self.noise, **wanted)
            self._store(path)

    def _keep_the_better(self, start: Model) -> dict[str, Any]:
        """Of the start and the best epoch, in `best.ckpt` and in the module.

        The start has not seen the training data, so that helps to recalibrate it.
        """
        model, wanted, gain, won = self.module.model, self.settings["calibration"], None, False
        validation = self.data.sampler.validation_segments()
        if trained := self.settings["trainer"]["max_epochs"] > 0:
            self.module.load_state_dict(read_checkpoint(self.best)["state_dict"])
            take_fitted_parts(model, start)
            gain, won = gain_over(start, model, validation, self.noise, wanted)
            verdict = "so its weights are taken" if won else "no sure gain, so the start is kept"
            log.info("Training changed the validation error by %+.1f%%: %s.", -100 * gain, verdict)
            self._calibrate([self.last, self.best] if won else [self.last])
        if not won:
            self.module.load_state_dict(start.state_dict(prefix="model."))
            unseen = [*self.split.segments(self.segments)["train"], *validation]
            recalibrate(model, unseen, self.noise, wanted)
            for path in [self.best] if trained else [self.best, self.last]:
                self._store(path)
        return {"gain_over_start": gain, "kept_start": not won}

    def _store(self, path: Path) -> None:
        with atomic(path) as part:
            torch.save(read_checkpoint(path) | {"state_dict": self.module.state_dict()}, part)

    def _score(self, untrained: GapModule, stage: str, prefix: str) -> dict[str, Any]:
        """Write a stage's `windows.csv` and `examples.npz`, and return its metrics."""
        alike = all(map(torch.equal, self.module.buffers(), untrained.buffers()))
        on_cpu = self.trainer.strategy.root_device.type == "cpu"
        batches = self.data.batches if alike and on_cpu else self._anew
        results, before = (
            [result for batch in batches(stage) for result in module.fill(batch)]
            for module in (self.module, untrained)
        )
        windows = pd.DataFrame(row for result in results for row in result.rows())
        patients = {segment.name: segment.patient for segment in self.segments}
        windows["mae_untrained"] = errors_of(before)
        windows["patient"] = windows.record.map(patients)
        write_csv(windows, table := self.folder / f"{prefix}windows.csv")
        save_examples(examples := self.folder / f"{prefix}examples.npz", self.module.model, results)
        for path in (table, examples):
            keep_private(path, {file for segment in self.segments for file in segment.files})
        metrics = metrics_of(self.module.model, results, windows)
        return {f"{prefix}{name}": value for name, value in metrics.items()}

    def _anew(self, stage: str) -> Iterator[Batch]:
        """Without the features that training kept, which may be another device's or head's."""
        return (Batch(batch.examples) for batch in self.data.batches(stage))

    def _report(self, metrics: dict[str, Any]) -> None:
        settings, units = self.settings, {segment.unit for segment in self.segments}
        numbers = {f"result/{name}": value for name, value in metrics.items() if value is not None}
        for logger in self.trainer.loggers:
            if isinstance(logger, TensorBoardLogger):  # which shows them beside the settings
                logger.log_hyperparams(settings, numbers)
            else:
                logger.log_hyperparams(settings)
                logger.log_metrics(numbers, self.trainer.global_step)
            logger.finalize("success")
        about = {"model": settings["name"], "gap": settings["gap"], "seed": settings["seed"]}
        about["unit"] = units.pop() if len(units) == 1 else ""
        write_json(self.folder / METRICS, about | metrics | self.record)


def _module(settings: dict[str, Any]) -> GapModule:
    model = {name: settings[name] for name in ("reservoir", "head")}
    try:
        for target in targets([model, settings["optimizer"]]):  # the user's own, so imported
            get_object(target)
        return GapModule(model, settings["optimizer"], settings["seed"])
    except (ImportError, TypeError) as error:
        raise InputError(f"the model cannot be built: {error}") from error

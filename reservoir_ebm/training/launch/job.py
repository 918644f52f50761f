"""One Hydra job: skip it, or run it so that its failure stays its own."""

import gc
import logging
import math
import multiprocessing
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from reservoir_ebm.errors import InputError
from reservoir_ebm.runs.files import FAILURE, flat
from reservoir_ebm.runs.folder import finished
from reservoir_ebm.training.launch.search import searching

log = logging.getLogger(__name__)

EXPECTED = (InputError, OSError, OmegaConfBaseException)  # told in one line, with no traceback
GRACE_S = 2.0  # for an interrupted job to put the terminal back
WHOLE = {"seed": 0, "split.seed": 0, "threads": 1, "trainer.max_epochs": 1, "window": 8}
WHOLE |= {"sampler.stride": 1, "sampler.batch_size": 1}  # each with its least value
POSITIVE = {"data.seconds", "split.train_minutes"}
NOT_NEGATIVE = {"data.start_s", "optimizer.lr", "optimizer.weight_decay"}


def job(config: DictConfig) -> float | None:
    """Returns the validation error, which is all that a search may see."""
    about = HydraConfig.get()
    folder, in_sweep = Path(about.runtime.output_dir), about.mode == RunMode.MULTIRUN
    failure = folder / FAILURE
    failure.unlink(missing_ok=True)
    try:
        settings = _settings(config)
        if finished(folder, settings):
            log.info("%s is finished already", folder.name)
        else:
            _keep_config(config, folder / ".hydra")
            _train(settings, folder, apart=in_sweep and sys.platform == "linux")
    except Exception as error:
        _record(error, folder)
    if not failure.exists() and (metrics := finished(folder, settings)):
        log.info("%s, gap %s: %s; in %s", config.name, config.gap, _line(metrics), folder)
        return metrics["val_mae"]
    cause, _, details = failure.read_text("utf-8").partition("\n")
    if not in_sweep:
        sys.exit(f"{details}Error: {cause}")
    if searching(about):
        raise InputError(cause)  # Optuna marks the trial as failed, and goes on
    log.error("%s failed; see its %s", folder.name, FAILURE)
    return None


def _settings(config: DictConfig) -> dict[str, Any]:
    try:
        plain = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except MissingMandatoryValue as error:
        raise InputError(f"{error.full_key} has no value; give {error.full_key}=...") from error
    settings = cast(dict[str, Any], plain)
    del settings["preset"]
    _check_numbers(flat(settings))
    return settings


def _check_numbers(values: dict[str, Any]) -> None:
    for key, value in values.items():
        if key in WHOLE and (type(value) is not int or value < WHOLE[key]):
            raise InputError(f"{key} is {value!r}; give a whole number, {WHOLE[key]} or more")
        number = type(value) in (int, float) and 0 <= value < math.inf
        if key in POSITIVE and value is not None and not (number and value):
            raise InputError(f"{key} is {value!r}; give a number above 0, or null")
        if key in NOT_NEGATIVE and not number:
            raise InputError(f"{key} is {value!r}; give a number, 0 or more")


def _keep_config(config: DictConfig, folder: Path) -> None:
    """Hydra's own three files. Hydra would write them before a folder could be refused."""
    about: Any = HydraConfig.get()
    folder.mkdir(exist_ok=True)
    OmegaConf.save(config, folder / "config.yaml")
    OmegaConf.save(OmegaConf.create({"hydra": about}), folder / "hydra.yaml")
    OmegaConf.save(about.overrides.task, folder / "overrides.yaml")


def _train(settings: dict[str, Any], folder: Path, apart: bool) -> None:
    """`apart` is in a forked process: if it is killed, say for memory, the sweep lives on."""
    from reservoir_ebm.training.launch.run import preload, run  # Lightning takes seconds to import

    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module="lightning")
    if not apart:
        run(settings, folder)
        return
    preload()
    gc.freeze()  # or each job's collector would walk, and so copy, all that was imported
    process = multiprocessing.get_context("fork").Process(
        target=_as_child, args=(lambda: run(settings, folder), folder)
    )
    process.start()
    try:
        process.join()
    finally:
        process.join(GRACE_S)
        process.kill()
    if process.exitcode == -9:
        raise OSError("the job's process was killed, perhaps for lack of memory")
    if process.exitcode:
        raise OSError(f"the job's process stopped with status {process.exitcode}")


def _as_child(work: Callable[[], object], folder: Path) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    for notice in (signal.SIGUSR1, signal.SIGUSR2):  # of Slurm's; only the parent may requeue
        signal.signal(notice, signal.SIG_IGN)
    try:
        work()
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        _record(error, folder)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _record(error: Exception, folder: Path) -> None:
    """The cause in one line; then, if it is none of the user's making, the traceback."""
    cause, details = str(error).strip().partition("\n")[0], ""
    if not isinstance(error, EXPECTED):
        cause, details = f"{type(error).__name__}: {cause}", traceback.format_exc()
    (folder / FAILURE).write_text(f"{cause}\n{details}", "utf-8")


def _line(metrics: dict[str, Any]) -> str:
    if "mae" not in metrics:
        return "validation MAE {val_mae:.4f} {unit}".format(**metrics)
    return "MAE {mae:.4f} {unit}, line {mae_linear:.4f}, AR(2) {mae_ar2:.4f}".format(**metrics)

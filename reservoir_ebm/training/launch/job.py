"""One Hydra job: skip it, or run it so that its failure stays its own."""

import logging
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from reservoir_ebm.core.hydra_errors import EXPECTED, cause_of
from reservoir_ebm.errors import InputError
from reservoir_ebm.runs.files import BASELINES, FAILURE, METRICS, RUN, read_json
from reservoir_ebm.runs.folder import check_settings, finished
from reservoir_ebm.runs.settings import by_key
from reservoir_ebm.training.launch.isolation import run_apart
from reservoir_ebm.training.launch.settings import load_data, settings_of
from reservoir_ebm.training.launch.sweeps import searching

log = logging.getLogger(__name__)


def job(config: DictConfig) -> float | None:
    """Returns the validation error, which is all that a search may see.

    A rerun that is refused raises, and leaves the folder as it was. A sweep still goes on.
    """
    about = HydraConfig.get()
    folder, in_sweep = Path(about.runtime.output_dir), about.mode == RunMode.MULTIRUN
    done = (folder / RUN).exists() and _rerun_finished(folder, settings_of(config))
    (folder / FAILURE).unlink(missing_ok=True)
    if done:
        log.info("%s is finished already", folder.name)
    else:
        with _failure_recorded(folder):
            settings = settings_of(config)
            _keep_config(config, folder / ".hydra")
            _train(settings, folder, apart=in_sweep and sys.platform == "linux")
    if not (folder / FAILURE).exists():
        metrics = read_json(folder / METRICS)
        log.info("%s, gap %s: %s; in %s", config.name, config.gap, _line(metrics), folder)
        return cast(float | None, metrics["val_mae"])
    cause, _, details = (folder / FAILURE).read_text("utf-8").partition("\n")
    if not in_sweep:
        sys.exit(f"{details}Error: {cause}")
    if searching(about):
        raise InputError(cause)  # Optuna marks the trial as failed, and goes on
    log.error("%s failed; see its %s", folder.name, FAILURE)
    return None


def _rerun_finished(folder: Path, settings: dict[str, Any]) -> bool:
    """Whether nothing is left to do in a folder that holds a run. Another run's is refused."""
    check_settings(folder, settings, by_key(HydraConfig.get().overrides.task))
    *_, provenance = load_data(settings)
    return finished(folder, settings, provenance)


def _keep_config(config: DictConfig, folder: Path) -> None:
    """Hydra's own three files. Hydra would write them before a folder could be refused."""
    about: Any = HydraConfig.get()
    folder.mkdir(exist_ok=True)
    OmegaConf.save(config, folder / "config.yaml")
    OmegaConf.save(OmegaConf.create({"hydra": about}), folder / "hydra.yaml")
    OmegaConf.save(about.overrides.task, folder / "overrides.yaml")


def _train(settings: dict[str, Any], folder: Path, apart: bool) -> None:
    from reservoir_ebm.training.launch.run import preload, run  # Lightning takes seconds to import

    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module="lightning")
    if apart:
        preload()
        run_apart(_failure_recorded(folder)(lambda: run(settings, folder)))
    else:
        run(settings, folder)


@contextmanager
def _failure_recorded(folder: Path) -> Iterator[None]:
    """The cause in one line; then, if it is none of the user's making, the traceback."""
    try:
        yield
    except Exception as error:
        cause, details = cause_of(error).partition("\n")[0], ""
        if not isinstance(error, EXPECTED):
            cause, details = f"{type(error).__name__}: {cause}", traceback.format_exc()
        (folder / FAILURE).write_text(f"{cause}\n{details}", "utf-8")


def _line(metrics: dict[str, Any]) -> str:
    if "mae" not in metrics:
        return "validation MAE {val_mae:.4f} {unit}".format(**metrics)
    rivals = (f"{name} {metrics[key]:.4f}" for name, key in BASELINES.items() if key in metrics)
    return ", ".join(["MAE {mae:.4f} {unit}".format(**metrics), *rivals])

"""`reservoir-ebm-train`: the Hydra app."""

import logging
import os
import sys
import traceback
import warnings
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from reservoir_ebm.errors import InputError
from reservoir_ebm.training import search, sweeps
from reservoir_ebm.training.folder import FAILURE, finished

log = logging.getLogger(__name__)
OmegaConf.register_new_resolver("job_name", sweeps.job_name, replace=True)

EXPECTED = (InputError, OSError, OmegaConfBaseException)  # the user can mend these


class Sweep(Callback):
    """Prepares a sweep's folder. Hydra makes the instance, so `main` finds it as `current`."""

    current: "Sweep | None" = None

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        self.folder, self.jobs = Path(config.hydra.sweep.dir), []
        self.folder.mkdir(parents=True, exist_ok=True)
        self.before = set(self.folder.glob(f"*/{FAILURE}"))
        if _searching(config.hydra):
            search.resume(config.hydra.sweeper)
        else:
            self.jobs = sweeps.plan(config)
        Sweep.current = self

    def failures(self) -> list[str]:
        new = {path.parent for path in set(self.folder.glob(f"*/{FAILURE}")) - self.before}
        causes = sweeps.failures(sorted(new | {self.folder / job for job in self.jobs}))
        return [f"{cause} (failed: {', '.join(names)})" for cause, names in causes.items()]


def main() -> None:
    """Exits with 1 if any job failed, and with 130 if interrupted."""
    os.environ["HYDRA_FULL_ERROR"] = "1"  # errors come here, to be told in one line
    Sweep.current, messages = None, []
    try:
        hydra.main("pkg://reservoir_ebm.conf", "train", version_base="1.3")(job)()
    except KeyboardInterrupt:
        print("Interrupted. The same command with the same folder goes on.", file=sys.stderr)
        sys.exit(130)
    except (HydraException, *EXPECTED) as error:
        messages.append(str(error).strip())
    except ValueError:  # Optuna's, when no trial is left to be the best
        if not (Sweep.current and Sweep.current.failures()):
            raise
    if messages := messages + (Sweep.current.failures() if Sweep.current else []):
        sys.exit("\n".join(f"Error: {message}" for message in messages))


def job(config: DictConfig) -> float | None:
    """Returns the validation error, which is all that a search may see."""
    about = HydraConfig.get()
    folder = Path(about.runtime.output_dir)
    (folder / FAILURE).unlink(missing_ok=True)
    try:
        return _train(config, folder)
    except Exception as error:
        expected = isinstance(error, EXPECTED)
        cause = (str(error) if expected else f"{type(error).__name__}: {error}").partition("\n")[0]
        details = "" if expected else traceback.format_exc()
        if about.mode == RunMode.MULTIRUN or not (folder / "metrics.json").exists():
            (folder / FAILURE).write_text(f"{cause}\n{details}", "utf-8")
        if about.mode != RunMode.MULTIRUN:
            sys.exit(f"{details}Error: {cause}")
        log.error("%s failed; see its %s", folder.name, FAILURE)
        if _searching(about):
            raise InputError(cause) from None
        return None  # a grid goes on, and `main` tells of the failure


def _train(config: DictConfig, folder: Path) -> float:
    settings = cast(
        dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    )
    del settings["preset"]
    if metrics := finished(folder, settings):
        log.info("%s is finished already", folder)
    else:
        _keep_config(config, folder / ".hydra")
        from reservoir_ebm.training.run import run  # here, as Lightning takes seconds to import

        logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
        warnings.filterwarnings("ignore", module="lightning")
        metrics = run(settings, folder)
    figures = (
        "MAE {mae:.4f} {unit}, line {mae_linear:.4f}, AR(2) {mae_ar2:.4f}"
        if settings["test"]
        else "validation MAE {val_mae:.4f} {unit}"
    )
    log.info("%s, gap %s: %s; in %s", config.name, config.gap, figures.format(**metrics), folder)
    return metrics["val_mae"]


def _keep_config(config: DictConfig, folder: Path) -> None:
    """Hydra's own three files. Hydra would write them before a folder could be refused."""
    about = HydraConfig.get()
    folder.mkdir(exist_ok=True)
    OmegaConf.save(config, folder / "config.yaml")
    OmegaConf.save({"hydra": about}, folder / "hydra.yaml")
    OmegaConf.save(about.overrides.task, folder / "overrides.yaml")


def _searching(about: Any) -> bool:
    return "optuna" in about.sweeper._target_

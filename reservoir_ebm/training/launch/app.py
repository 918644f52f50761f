"""`reservoir-ebm-train`: the Hydra app."""

import re
import sys

import hydra
from hydra.errors import HydraException
from omegaconf import OmegaConf

from reservoir_ebm.core.garbage import rare_collections
from reservoir_ebm.core.hydra_errors import EXPECTED, cause_of, plain_errors
from reservoir_ebm.errors import InputError
from reservoir_ebm.training.launch.isolation import INTERRUPTED
from reservoir_ebm.training.launch.job import job
from reservoir_ebm.training.launch.settings import no_such_setting
from reservoir_ebm.training.launch.start import with_presets
from reservoir_ebm.training.launch.sweeps import Sweep, job_name

OmegaConf.register_new_resolver("job_name", job_name, replace=True)


def main() -> None:
    """Exits with 1 if any job failed, and with 130 if interrupted."""
    Sweep.current = None
    try:
        with plain_errors(), rare_collections():
            sys.argv[1:] = with_presets(sys.argv[1:])
            causes = _launch()
    except KeyboardInterrupt:
        print("Interrupted. To go on, run it again into the same folder.", file=sys.stderr)
        sys.exit(INTERRUPTED)
    if causes := causes + _failures():
        sys.exit("\n".join(f"Error: {cause}" for cause in causes))


def _launch() -> list[str]:
    """Run the jobs. Returns what went wrong in a sweep, beside the failures in its folders."""
    try:
        hydra.main("pkg://reservoir_ebm.conf", "train", version_base="1.3")(job)()
    except HydraException as error:  # about the command line, so nothing was started
        if Sweep.current:
            Sweep.current.withdraw()
        # Hydra would advise adding the key with a plus, which helps only inside a section.
        if unknown := re.match(r"Could not override '(\w+)'.\nTo append", str(error)):
            raise InputError(no_such_setting(unknown[1])) from error
        raise
    except Exception as error:
        if type(error).__module__.startswith(("submitit", "joblib")):
            cause = cause_of(error).partition("\n")[0]
            return [f"the launcher lost a job, which a rerun will make up: {cause}"]
        if str(error).startswith("Config group override"):  # Hydra's plain ValueError
            raise InputError(
                "a config group takes a name, as in logger=none; --help lists them"
            ) from error
        if not _failures():
            raise
        return [cause_of(error)] * isinstance(error, EXPECTED)  # Optuna fails if all trials do
    return []


def _failures() -> list[str]:
    return Sweep.current.failures() if Sweep.current else []

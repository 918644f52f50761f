"""`reservoir-ebm-train`: the Hydra app."""

import os
import sys

import hydra
from hydra.errors import HydraException
from omegaconf import OmegaConf

from reservoir_ebm.training.launch.job import EXPECTED, job
from reservoir_ebm.training.launch.sweeps import Sweep, job_name

OmegaConf.register_new_resolver("job_name", job_name, replace=True)


def main() -> None:
    """Exits with 1 if any job failed, and with 130 if interrupted."""
    os.environ["HYDRA_FULL_ERROR"] = "1"  # errors come here, to be told in one line
    Sweep.current, messages = None, []
    try:
        hydra.main("pkg://reservoir_ebm.conf", "train", version_base="1.3")(job)()
    except KeyboardInterrupt:
        print("Interrupted. To go on, run it again into the same folder.", file=sys.stderr)
        sys.exit(130)
    except HydraException as error:  # about the command line, so nothing was started
        messages.append(str(error).partition("Config search path")[0].strip())
        if Sweep.current:
            Sweep.current.withdraw()
    except EXPECTED as error:
        messages.append(str(error).strip())
    except Exception as error:
        if type(error).__module__.startswith(("submitit", "joblib")):
            cause = str(error).strip().partition("\n")[0]
            messages.append(f"the launcher lost a job, which a rerun will make up: {cause}")
        elif not (Sweep.current and Sweep.current.failures()):  # Optuna fails if all trials do
            raise
    if messages := messages + (Sweep.current.failures() if Sweep.current else []):
        sys.exit("\n".join(f"Error: {message}" for message in messages))

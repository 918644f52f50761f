"""How a Hydra app tells its user of a mistake: the cause, and no traceback."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from hydra.errors import HydraException, InstantiationException
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from reservoir_ebm.errors import InputError

EXPECTED = (InputError, OSError, HydraException, OmegaConfBaseException)  # not the program's fault
FULL_ERROR = "HYDRA_FULL_ERROR"


@contextmanager
def plain_errors() -> Iterator[None]:
    """Around a call of a `hydra.main`: exit with the cause of an expected error.

    A user who sets HYDRA_FULL_ERROR=1 gets the traceback.
    """
    wants_traceback = os.environ.get(FULL_ERROR) == "1"
    os.environ[FULL_ERROR] = "1"  # or Hydra prints the error and exits before it comes here
    try:
        yield
    except EXPECTED as error:
        if wants_traceback:
            raise
        sys.exit(f"Error: {cause_of(error)}")
    finally:
        if not wants_traceback:
            del os.environ[FULL_ERROR]


def cause_of(error: BaseException) -> str:
    """An error's message, without what Hydra and OmegaConf wrap around it."""
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} has no value; give {error.full_key}=..."
    if isinstance(error, InstantiationException) and error.__cause__:
        key = str(error).partition("full_key: ")[2]
        return f"{key}: {error.__cause__}" if key else str(error.__cause__)
    return str(error).partition("Config search path")[0].strip()

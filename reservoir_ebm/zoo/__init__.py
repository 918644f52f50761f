"""The shipped models, and one call that loads them or a checkpoint of your own."""

from pathlib import Path
from typing import TYPE_CHECKING

from reservoir_ebm.errors import InputError
from reservoir_ebm.zoo.catalogue import MODELS

if TYPE_CHECKING:
    from reservoir_ebm.imputation.imputer import Imputer

WEIGHTS = Path(__file__).parent / "weights"


def checkpoint_of(name: str | Path) -> Path:
    """The file of a shipped model, or else the file of that name."""
    path = WEIGHTS / f"{name}.ckpt" if name in MODELS else Path(name).expanduser()
    if not path.is_file():
        raise InputError(
            f"{name} is neither a checkpoint file nor a model; the models are {', '.join(MODELS)}"
        )
    return path


def load(name: str | Path = "default") -> "Imputer":
    """A shipped model by name, or the model in a `.ckpt` file."""
    path = checkpoint_of(name)
    # Imported here, so that listing the models does not wait for PyTorch.
    from reservoir_ebm.imputation.imputer import Imputer
    from reservoir_ebm.zoo.checkpoint import load_model

    return Imputer(load_model(path))

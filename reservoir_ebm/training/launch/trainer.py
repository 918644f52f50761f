"""The Lightning trainer of one run."""

from pathlib import Path
from typing import Any

from hydra.utils import instantiate
from lightning import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from reservoir_ebm.errors import InputError
from reservoir_ebm.runs.files import BEST, LAST
from reservoir_ebm.training.callbacks import LastCheckpoint, RelocatableCheckpoint, Threads
from reservoir_ebm.training.launch.settings import build
from reservoir_ebm.training.monitor import Monitor

PRECISIONS = ("32-true", "16-mixed", "bf16-mixed")  # the weights stay in float32
STRATEGIES = ("ddp_fork", "ddp_spawn")  # the others would start the whole command again
DEFAULTS = {"num_sanity_val_steps": 0, "log_every_n_steps": 1, "enable_model_summary": False}
NEEDED = {
    "enable_checkpointing": True,  # the checkpoints are a run's result
    "reload_dataloaders_every_n_epochs": 1,  # each epoch has its own batches
    "use_distributed_sampler": False,  # the data module shares them out
}


def make_trainer(settings: dict[str, Any], folder: Path) -> Trainer:
    given = instantiate(settings["trainer"], _convert_="all")
    for name, value in NEEDED.items():
        if given.setdefault(name, value) != value:
            raise InputError(f"a run needs trainer.{name}={value}")
    best = folder / BEST
    callbacks = [
        Threads(settings["threads"]),
        Monitor(),
        *map(build, _chosen(settings, "callbacks")),
        *_listed(given.pop("callbacks", None)),
        RelocatableCheckpoint(
            best.parent, best.stem, settings["monitor"], enable_version_counter=False
        ),
        LastCheckpoint(folder / LAST),
    ]
    # A Slurm job is one task, and submitit minds it.
    plugins = [LightningEnvironment(), *_listed(given.pop("plugins", None))]
    if given.get("logger", True) is True:
        given["logger"] = [build(node, save_dir=folder) for node in _chosen(settings, "logger")]
    given.setdefault("default_root_dir", folder)
    try:
        trainer = Trainer(callbacks=callbacks, plugins=plugins, **DEFAULTS | given)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise InputError(f"the trainer cannot be built: {error}") from error
    if trainer.precision not in PRECISIONS:
        raise InputError(f"trainer.precision is {trainer.precision}; give {', '.join(PRECISIONS)}")
    if trainer.strategy.root_device.type == "mps":
        raise InputError("a Mac's GPU lacks the float64 that heads use; give trainer=cpu")
    if trainer.world_size > 1 and not str(given.get("strategy")).startswith(STRATEGIES):
        raise InputError("several devices need trainer=ddp, with its ddp_fork or ddp_spawn")
    return trainer


def _chosen(settings: dict[str, Any], group: str) -> list[dict[str, Any]]:
    """A group's members, which are kept by name so that several can be chosen or one nulled."""
    members = settings.get(group) or {}
    nodes = [node for node in members.values() if node] if isinstance(members, dict) else [members]
    if not all(isinstance(node, dict) and "_target_" in node for node in nodes):
        raise InputError(f"each entry of {group} needs a name, and under it a _target_")
    return nodes


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []

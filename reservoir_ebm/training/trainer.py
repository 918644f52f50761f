"""The Lightning trainer of one run."""

from pathlib import Path
from typing import Any

from lightning import Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from reservoir_ebm.errors import InputError
from reservoir_ebm.training.callbacks import FillLogger, RelocatableCheckpoint, Threads


def make_trainer(settings: dict[str, Any], folder: Path) -> tuple[Trainer, TensorBoardLogger]:
    logger = TensorBoardLogger(folder, name="tensorboard", version="", default_hp_metric=False)
    savers = [
        RelocatableCheckpoint(folder / "checkpoints", name, monitor, enable_version_counter=False)
        for name, monitor in (("best", settings["monitor"]), ("last", None))
    ]
    defaults = {"num_sanity_val_steps": 0, "log_every_n_steps": 1, "enable_model_summary": False}
    try:
        trainer = Trainer(
            logger=logger,
            callbacks=[Threads(settings["threads"]), FillLogger(), *savers],
            plugins=[LightningEnvironment()],  # a Slurm job is one task, and submitit minds it
            default_root_dir=folder,
            reload_dataloaders_every_n_epochs=1,
            use_distributed_sampler=False,
            **defaults | settings["trainer"],
        )
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise InputError(f"the trainer cannot be built: {error}") from error
    strategy = settings["trainer"].get("strategy", "")
    if trainer.world_size > 1 and not strategy.startswith(("ddp_fork", "ddp_spawn")):
        raise InputError("several devices need trainer=ddp, with its ddp_fork or ddp_spawn")
    return trainer, logger

"""The Lightning trainer of one run."""

from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from reservoir_ebm.errors import InputError
from reservoir_ebm.training.monitor import FillLogger


class RelocatableCheckpoint(ModelCheckpoint):
    """Stores its best score but no path, so that a folder can move and still be resumed."""

    def state_dict(self) -> dict[str, Any]:
        return {"best_model_score": self.best_model_score}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if (score := state_dict["best_model_score"]) is not None:
            self.best_model_path = self.kth_best_model_path = self.format_checkpoint_name({})
            self.best_model_score = self.kth_value = score
            self.best_k_models = {self.best_model_path: score}


class Threads(Callback):
    """Sets the count in each training process. OpenMP's threads do not survive a fork."""

    def __init__(self, count: int) -> None:
        self.count = count

    def setup(self, *_: Any, **__: Any) -> None:
        torch.set_num_threads(self.count)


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

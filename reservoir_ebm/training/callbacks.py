"""The callbacks that keep a run's checkpoints, and its count of threads."""

from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, ModelCheckpoint

STATE_NAME = "Saver"  # under which checkpoints hold the best score, whatever the class is called


class RelocatableCheckpoint(ModelCheckpoint):
    """Stores its best score but no path, so that a folder can move and still be resumed."""

    @property
    def state_key(self) -> str:
        return super().state_key.replace(type(self).__qualname__, STATE_NAME)

    def state_dict(self) -> dict[str, Any]:
        return {"best_model_score": self.best_model_score}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if (score := state_dict["best_model_score"]) is not None:
            self.best_model_path = self.kth_best_model_path = self.format_checkpoint_name({})
            self.best_model_score = self.kth_value = score
            self.best_k_models = {self.best_model_path: score}


class LastCheckpoint(Checkpoint):
    """Saves after every epoch, validated or not, and whole or cut short."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        trainer.save_checkpoint(self.path, weights_only=False)


class Threads(Callback):
    """Sets the count in each training process. OpenMP's threads do not survive a fork."""

    def __init__(self, count: int) -> None:
        self.count = count

    def setup(self, *_: Any, **__: Any) -> None:
        torch.set_num_threads(self.count)

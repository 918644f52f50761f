"""The callbacks that every run has."""

from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, ModelCheckpoint
from lightning.pytorch.loggers import TensorBoardLogger
from matplotlib.figure import Figure

from reservoir_ebm.runs.examples import draw_example
from reservoir_ebm.training.module import GapModule
from reservoir_ebm.training.scores import firing_rate

SHOWN = 3  # gaps in a picture
PICTURES = 2  # in one run; drawing one takes as long as a small epoch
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


class FillLogger(Callback):
    """Logs the firing rate each epoch, and draws the same validation gaps now and then."""

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if not isinstance(module, GapModule) or trainer.sanity_checking:
            return
        shown = module.results[:: max(1, len(module.results) // SHOWN)][:SHOWN]
        if (rate := firing_rate(module.model, shown)) is not None:
            for logger in trainer.loggers:
                logger.log_metrics({"reservoir/firing_rate": rate}, trainer.global_step)
        epochs = max(trainer.max_epochs or 1, 1)
        boards = [logger for logger in trainer.loggers if isinstance(logger, TensorBoardLogger)]
        if boards and (epochs - 1 - trainer.current_epoch) % -(-epochs // PICTURES) == 0:
            figure = Figure(figsize=(3.5 * len(shown), 2.5), dpi=80)
            figure.subplots_adjust(0.05, 0.18, 0.99, 0.97)
            for at, result in enumerate(shown, 1):
                axes = figure.add_subplot(1, len(shown), at, xlabel="s")
                draw_example(axes, result.around(len(result.completions) // 2))
            figure.axes[0].legend(loc="upper left", fontsize=7)
            boards[0].experiment.add_figure("val/fills", figure, trainer.global_step, False)

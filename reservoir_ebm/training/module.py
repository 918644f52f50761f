"""One Lightning module for every reservoir and head."""

import math
from typing import Any

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor

from reservoir_ebm.errors import InputError
from reservoir_ebm.training.samplers.examples import Batch
from reservoir_ebm.training.scores import Scored, scored, table
from reservoir_ebm.zoo.build import build_model
from reservoir_ebm.zoo.checkpoint import FORMAT, FORMAT_KEY, check_format

START_BATCHES = 24  # on which a head fits its PCA, statistics and ridge start
WARM_UP_STEPS = 10


class GapModule(LightningModule):
    """Its settings are plain data, so that a checkpoint loads with `weights_only=True`.

    `model` is as `build_model` takes it. `optimizer` holds Adam's `lr` and `weight_decay`, and a
    `schedule`, `constant` or `cosine`.
    """

    def __init__(self, model: dict[str, Any], optimizer: dict[str, Any], seed: int = 0) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        self.model, self.settings, self.seed = build_model(model), optimizer, seed
        self.results: list[Scored] = []
        self._validated: list[Batch] = []
        self._baselines: dict[str, float] = {}

    def setup(self, stage: str) -> None:
        """A head's sizes follow from the data, and must be known before the optimiser is made."""
        batches = self.trainer.datamodule.batches("train", START_BATCHES)  # type: ignore[attr-defined]
        self.model.head.start(
            self.model.reservoir, [(each.strips, each.truths) for each in batches]
        )

    def training_step(self, batch: Batch, index: int) -> Tensor:
        return self._losses(batch, "train", (self.global_step, self.global_rank))

    def on_train_batch_end(self, *_: Any) -> None:
        self.model.head.constrain()

    def on_validation_epoch_start(self) -> None:
        self.results = []

    def validation_step(self, batch: Batch, index: int) -> None:
        self._losses(batch, "val", (index,))
        if self.model.head.tunes:
            self._validated.append(batch)
        else:  # nothing to wait for, so its features can go
            self.results += self.fill(batch)

    def on_validation_epoch_end(self) -> None:
        head, batches, self._validated = self.model.head, self._validated, []
        tuned = head.tune([(batch.features(self.model), batch.truths) for batch in batches])
        self.results += [result for batch in batches for result in self.fill(batch)]
        if not self._baselines:
            means = table(self.results)[["mae_linear", "mae_ar2"]].mean()
            self._baselines = {f"val/{name}": value for name, value in means.items()}
        error = np.concatenate([result.errors() for result in self.results]).mean()
        self.log("val/mae", float(error), prog_bar=True)
        self.log_dict(self._baselines | {f"head/{name}": value for name, value in tuned.items()})

    @torch.no_grad()
    def fill(self, batch: Batch) -> list[Scored]:
        return scored(batch.examples, self.model.head.complete(batch.features(self.model)))

    def configure_optimizers(self) -> Any:
        settings = dict(self.settings)
        schedule, steps = settings.pop("schedule"), self.trainer.estimated_stepping_batches
        optimizer = torch.optim.Adam(self.model.head.parameters(), **settings, fused=True)
        if schedule == "constant":
            return optimizer
        if schedule != "cosine":
            raise InputError(f"optimizer.schedule is {schedule!r}; choose constant or cosine")

        def share(step: int) -> float:
            return min(1, (step + 1) / WARM_UP_STEPS) * (1 + math.cos(math.pi * step / steps)) / 2

        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, share)
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "interval": "step"},
        }

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[FORMAT_KEY] = FORMAT

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        check_format(checkpoint, "the file")

    def _losses(self, batch: Batch, stage: str, key: tuple[int, ...]) -> Tensor:
        """Randomness follows the step, so a resumed run goes on as if it had never stopped."""
        seed = int(np.random.SeedSequence([self.seed, *key]).generate_state(1)[0])
        generator = torch.Generator().manual_seed(seed)
        terms = self.model.head.losses(batch.features(self.model), batch.truths, generator)
        if not terms["loss"].isfinite():
            raise InputError("the loss is not finite; try a lower optimizer.lr")
        named = {f"{stage}/{name}": term.detach() for name, term in terms.items()}
        self.log_dict(named, batch_size=len(batch.examples), on_step=False, on_epoch=True)
        return terms["loss"]

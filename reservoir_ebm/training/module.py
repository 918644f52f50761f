"""One Lightning module for every reservoir and head."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, cast

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor
from torch.nn.parameter import is_lazy
from torch.optim.lr_scheduler import ReduceLROnPlateau

from reservoir_ebm.errors import InputError
from reservoir_ebm.evaluation.baselines import BASELINES
from reservoir_ebm.training.optimizers import optimization
from reservoir_ebm.training.samplers.examples import Batch
from reservoir_ebm.training.scores import Scored, errors_of
from reservoir_ebm.zoo.build import build_model, load_weights
from reservoir_ebm.zoo.checkpoint import FORMAT, FORMAT_KEY, check_reloads, up_to_date

NEEDS_GAPS = (
    "training hides gaps of its own, so it takes no plain DataLoader; for (trials, time, channels) "
    "give datamodule=GapDataModule(from_trials(trials, fs), Split('record'), sampler, seed=0), "
    "as docs/training.md shows"
)
STOPPED_KEY = "stopped_early"  # in a checkpoint: a callback ended training here


class GapModule(LightningModule):
    """Its settings are plain data, so that a checkpoint loads with `weights_only=True`.

    `model` is as `build_model` takes it, and `optimizer` as `optimization` does.
    """

    def __init__(self, model: dict[str, Any], optimizer: dict[str, Any], seed: int = 0) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        self.model, self.settings, self.seed = build_model(model), optimizer, seed
        self.results: list[Scored] = []
        self._validated: list[Batch] = []
        self._baselines: dict[str, float] = {}

    def forward(self, signals: Tensor, fs: float | None = None, **options: Any) -> Tensor:
        """Fill the NaN in a batch of signals: see `Model.forward`."""
        if not self.model.head.has_started():
            raise InputError("this module has no weights yet; fit it, or load a checkpoint")
        return cast(Tensor, self.model(signals, fs, **options))

    def predict_step(self, batch: Sequence[Any], index: int = 0) -> Tensor:
        """`(signals, fs)` gives the filled signals."""
        signals, fs = batch
        rates = torch.as_tensor(fs).expand(len(signals)).tolist()  # a loader stacks one a signal
        return torch.cat(list(map(self, signals.split(1), rates)))

    def start(self, batches: Sequence[Batch]) -> None:
        """Size the head, and fit what has a closed form. The data module calls this."""
        head = self.model.head
        head.start(self.model.reservoir, [(batch.strips, batch.truths) for batch in batches])
        head.mark_started()
        if any(map(is_lazy, head.state_dict(keep_vars=True).values())):  # a first call sizes them
            first = Batch(batches[0].examples)
            head.losses(first.features(self.model), first.truths, torch.Generator())
        check_reloads(self.model, self.hparams["model"], batches[0].strips[0])

    def setup(self, stage: str) -> None:
        if stage != "predict" and not self.model.head.has_started():
            raise InputError(NEEDS_GAPS)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Those that weight averaging may touch. It would round the graph's edges to others."""
        return filter(torch.is_floating_point, self.model.head.buffers()) if recurse else iter(())

    def training_step(self, batch: Batch, index: int) -> Tensor:
        return self._losses(batch, "train", (self.global_step, self.global_rank))

    def on_train_batch_end(self, *_: Any) -> None:
        self.model.head.constrain()

    def on_validation_epoch_start(self) -> None:
        self.results = []

    def validation_step(self, batch: Batch, index: int) -> None:
        self._losses(batch, "val", (index,))
        if self.model.head.tunes():
            self._validated.append(batch)
        else:  # nothing to wait for, so its features can go
            self.results += self.fill(batch)

    def on_validation_epoch_end(self) -> None:
        batches, self._validated = self._validated, []
        if self.trainer.sanity_checking:
            return
        tuned = self.tune(batches)
        self.results += [result for batch in batches for result in self.fill(batch)]
        for name in () if self._baselines else BASELINES:  # once, as they never change
            errors = [result.example.baselines[name].errors for result in self.results]
            self._baselines[f"val/mae_{name}"] = float(np.concatenate(errors).mean())
        self.log("val/mae", float(errors_of(self.results).mean()), prog_bar=True)
        self.log_dict(self._baselines | {f"head/{name}": value for name, value in tuned.items()})

    def on_train_epoch_end(self) -> None:
        """Lightning steps on a plateau only after the checkpoint, so a resumed run would differ."""
        metrics, epochs = self.trainer.callback_metrics, self.current_epoch + 1
        for config in self._plateaus():
            if epochs % config.frequency == 0 and config.monitor in metrics:
                config.scheduler.step(metrics[config.monitor])

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        if all(scheduler is not config.scheduler for config in self._plateaus()):
            super().lr_scheduler_step(scheduler, metric)

    @torch.no_grad()
    def tune(self, batches: Iterable[Batch]) -> dict[str, float]:
        return self.model.head.tune(
            [(batch.features(self.model), batch.truths) for batch in batches]
        )

    @torch.no_grad()
    def fill(self, batch: Batch) -> list[Scored]:
        head, results = self.model.head, []
        with self._float32():
            completions = iter(head.complete(batch.features(self.model)))
        for example in batch.examples:
            fills = [next(completions) for _ in example.strip.gaps]
            energies = [head.energy_of(fill, example.strip.fs) for fill in fills]
            results.append(Scored(example, fills, energies))
        return results

    def configure_optimizers(self) -> Any:
        # Lightning cannot clip the gradients of a fused optimiser in mixed precision.
        fused = self.trainer.precision == "32-true"
        steps = self.trainer.estimated_stepping_batches
        trained = [weight for weight in self.model.head.parameters() if weight.requires_grad]
        return optimization(self.settings, trained, steps, fused)

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        load = super().load_state_dict
        return load_weights(self.model, lambda: load(state_dict, *args, **kwargs))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        may_stop = self.current_epoch + 1 >= (self.trainer.min_epochs or 0)
        checkpoint |= {FORMAT_KEY: FORMAT, STOPPED_KEY: bool(self.trainer.should_stop) and may_stop}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """A run that is resumed keeps its own head, even if the defaults have changed since."""
        checkpoint |= up_to_date(checkpoint, "the file")
        stored = checkpoint.get("hyper_parameters", self.hparams)["model"]
        if self._trainer is not None and stored != self.hparams["model"]:
            self.model, self.hparams["model"] = build_model(stored), stored

    def _plateaus(self) -> list[Any]:
        return [
            config
            for config in self.trainer.lr_scheduler_configs
            if isinstance(config.scheduler, ReduceLROnPlateau) and config.interval == "epoch"
        ]

    def _float32(self) -> torch.autocast:
        return torch.autocast(self.device.type, enabled=False)

    def _losses(self, batch: Batch, stage: str, key: tuple[int, ...]) -> Tensor:
        """Randomness follows the step, so a resumed run goes on as if it had never stopped."""
        if not isinstance(batch, Batch):
            raise InputError(NEEDS_GAPS)
        seed = int(np.random.SeedSequence([self.seed, *key]).generate_state(1)[0])
        generator, head = torch.Generator().manual_seed(seed), self.model.head
        with self._float32():  # features are kept, and must be those that a user's fill has
            features = batch.features(self.model)
        with nullcontext() if head.mixed_precision else self._float32():
            terms = head.losses(features, batch.truths, generator)
        if not terms["loss"].isfinite():
            raise InputError("the loss is not finite; try a lower optimizer.lr")
        named = {f"{stage}/{name}": term.detach() for name, term in terms.items()}
        self.log_dict(named, batch_size=len(batch.examples), on_step=False, on_epoch=True)
        return terms["loss"]

"""Pictures of fills, and firing rates, for TensorBoard."""

from collections.abc import Sequence

import numpy as np
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from matplotlib.figure import Figure

from reservoir_ebm.imputation.model import Model
from reservoir_ebm.training.module import GapModule
from reservoir_ebm.training.scores import Scored

SHOWN = 3
AROUND_S = 1.0
PICTURES = 2  # in one run; drawing one takes as long as a small epoch


class FillLogger(Callback):
    """Logs the firing rate each epoch, and draws the same validation gaps now and then."""

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        logger = trainer.logger
        if not isinstance(module, GapModule) or not isinstance(logger, TensorBoardLogger):
            return
        shown = module.results[:: max(1, len(module.results) // SHOWN)][:SHOWN]
        if (rate := firing_rate(module.model, shown)) is not None:
            logger.log_metrics({"reservoir/firing_rate": rate}, trainer.global_step)
        epochs = max(trainer.max_epochs or 1, 1)
        if (epochs - 1 - trainer.current_epoch) % -(-epochs // PICTURES) == 0:
            logger.experiment.add_figure("val/fills", _picture(shown), trainer.global_step, False)


def firing_rate(model: Model, results: Sequence[Scored]) -> float | None:
    """Spikes per neuron per step on these examples; None if the reservoir does not spike."""
    device = model.alone.weights.device
    drives = (model.head.drive(result.example.strip)[None].to(device) for result in results)
    rates = [rate for rate in map(model.reservoir.firing_rate, drives) if rate is not None]
    return float(np.mean(rates)) if rates else None


def _picture(results: Sequence[Scored]) -> Figure:
    figure = Figure(figsize=(3.5 * len(results), 2.5), dpi=80)
    figure.subplots_adjust(0.05, 0.18, 0.99, 0.97)
    for axes, result in zip(
        figure.subplots(1, len(results), squeeze=False)[0], results, strict=True
    ):
        example, fs = result.example, result.example.strip.fs
        start, stop = example.strip.gaps[len(example.strip.gaps) // 2]
        seconds = (np.arange(len(example.truth)) - start) / fs
        near = (seconds > -AROUND_S) & (seconds < (stop - start) / fs + AROUND_S)
        gap = slice(max(start - 1, 0), stop + 1)
        axes.plot(
            seconds[near], example.level + example.gain * example.truth[near], "0.5", label="true"
        )
        axes.plot(
            seconds[gap], example.level + example.gain * result.filled[gap], "C1", label="fill"
        )
        axes.set_xlabel("s")
    figure.axes[0].legend(loc="upper left")
    return figure

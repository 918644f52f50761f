"""What a researcher watches in TensorBoard while a model trains."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from matplotlib.figure import Figure

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.evaluation.metrics import auroc
from reservoir_ebm.heads.negatives import NEGATIVES, Negatives
from reservoir_ebm.runs.examples import MODEL, TRUTH, draw_example
from reservoir_ebm.training.module import GapModule
from reservoir_ebm.training.scores import Scored, errors_of, firing_rate

SHOWN = 3  # gaps in a picture
PICTURES = 2  # times in one run; drawing takes as long as a small epoch
MOST_SCORED = 128  # gaps of which the energies are taken


class Monitor(Callback):
    def on_before_optimizer_step(
        self, trainer: Trainer, module: LightningModule, optimizer: torch.optim.Optimizer
    ) -> None:
        """The learning rate, and the gradient's norm before any clipping."""
        gradients = [weights.grad for weights in module.parameters() if weights.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients)
        _log(trainer, {"train/lr": optimizer.param_groups[0]["lr"], "train/grad_norm": norm})

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        """Energies, AUROC and the firing rate; and, now and then, pictures of the same gaps."""
        if not isinstance(module, GapModule) or not trainer.loggers or trainer.sanity_checking:
            return
        model, results = module.model, module.results
        shown = results[:: max(1, len(results) // SHOWN)][:SHOWN]
        energies = _energies(results, getattr(model.head, "negatives", NEGATIVES))
        risks = np.concatenate([result.risks() for result in results])
        numbers = {f"energy/{name}": values.mean() for name, values in energies.items()}
        numbers["energy/truth_lower"] = (energies["true"] < energies["wrong"]).mean()
        numbers["val/auroc"] = auroc(errors_of(results), risks)
        if (rate := firing_rate(model, shown)) is not None:
            numbers["reservoir/firing_rate"] = rate
        _log(trainer, numbers)
        epochs, step = max(trainer.max_epochs or 1, 1), trainer.global_step
        boards = [log.experiment for log in trainer.loggers if isinstance(log, TensorBoardLogger)]
        for board in boards:
            for name, values in energies.items():
                board.add_histogram(f"energies/{name}", values, step, bins=30)
            if (epochs - 1 - trainer.current_epoch) % -(-epochs // PICTURES) == 0:
                board.add_figure("val/fills", _fills(shown), step, False)
                if rate is not None:
                    raster = _raster(**shown[0].activity(model))
                    board.add_figure("reservoir/spikes", raster, step, False)


def _log(trainer: Trainer, numbers: dict[str, Any]) -> None:
    for logger in trainer.loggers:
        logger.log_metrics({name: float(v) for name, v in numbers.items()}, trainer.global_step)


@torch.no_grad()
def _energies(results: Sequence[Scored], negatives: Sequence[str]) -> dict[str, Array]:
    """Of the truth, a wrong completion and the fill, by gap."""
    gaps = [(result, at) for result in results for at in range(len(result.completions))]
    generator, rows = torch.Generator().manual_seed(0), []
    for result, at in gaps[:: len(gaps) // MOST_SCORED + 1]:
        strip, signal = result.example.strip, torch.tensor(result.example.truth[None])
        (start, stop), fill = strip.gaps[at], torch.tensor(result.completions[at].values[None])
        truth, before = signal[:, start:stop], signal[:, [max(start - 1, 0)]]
        length = torch.tensor([[stop - start]])
        wrong = Negatives(truth, fill, before, length, strip.fs, generator).drawn(negatives)
        rows.append(result.energies[at](torch.cat([truth, wrong, fill])))
    return dict(zip(("true", "wrong", "fill"), np.transpose(rows), strict=True))


def _fills(shown: Sequence[Scored]) -> Figure:
    """The band is the head's raw interval: calibration follows training."""
    figure = Figure(figsize=(4.5 * len(shown), 3.4), dpi=80)
    figure.subplots_adjust(0.05, 0.14, 0.99, 0.88)
    for column, result in enumerate(shown, 1):
        axes = figure.add_subplot(1, len(shown), column, xlabel="seconds from the gap's start")
        at = len(result.completions) // 2
        done, example = result.completions[at], result.example
        draw_example(axes, result.around(at))
        low, high = (
            example.level + example.gain * (done.values + by) for by in (-done.below, done.above)
        )
        seconds = np.arange(len(done.values)) / example.strip.fs
        axes.fill_between(seconds, low, high, color=MODEL, alpha=0.2, lw=0, label="raw interval")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="upper center", ncols=6)
    return figure


def _raster(drive: Array, states: Array) -> Figure:
    """A liquid that puts out rates is read at their rises, each of which is a spike."""
    rises = np.diff(states, axis=0, prepend=0)
    spiking = (states >= 0).all(0)  # which leaves out the units of an ESN beside it
    fired = (states == 1) | (rises > 0)
    figure = Figure(figsize=(9, 4.5), dpi=80)
    above, below = figure.subplots(2, sharex=True, height_ratios=(1, 4))
    above.plot(drive, color=TRUTH, lw=1)
    above.set_ylabel("input")
    below.scatter(*np.nonzero(fired & spiking), s=2, c=TRUTH, marker="|", linewidths=0.8)
    below.set(xlabel="step", ylabel="neuron")
    return figure

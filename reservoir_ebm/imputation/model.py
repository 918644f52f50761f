"""A model: a fixed reservoir, a trained head, and what is fitted to its fills after training."""

from collections.abc import Callable, Sequence
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from reservoir_ebm.core.gaps import Fill
from reservoir_ebm.errors import InputError
from reservoir_ebm.heads import Head
from reservoir_ebm.imputation.calibration.blend import Blend
from reservoir_ebm.imputation.calibration.clipping import Peaks
from reservoir_ebm.imputation.calibration.evidence import Batch, Evidence
from reservoir_ebm.imputation.calibration.migrations import from_format_1
from reservoir_ebm.imputation.calibration.verdicts import Calibration
from reservoir_ebm.reservoirs import Reservoir


class Model(nn.Module):
    """Everything that a checkpoint holds.

    `alone` and `guided` calibrate fills that were made without and with the help of other leads.
    """

    def __init__(self, reservoir: Reservoir, head: Head) -> None:
        super().__init__()
        self.reservoir, self.head = reservoir, head
        self.blend, self.peaks = Blend(), Peaks()
        self.alone, self.guided = Calibration(), Calibration()
        self.register_load_state_dict_pre_hook(from_format_1)

    def forward(self, signals: Tensor, fs: float | None = None, **options: Any) -> Tensor:
        """Fill the NaN in `(batch, samples)` or `(batch, samples, leads)`, as `impute` does.

        The result has the same shape, type and device. Measured samples keep their gradient, and
        filled ones have none: `Imputer.energy` is the differentiable part of a model.
        """
        if torch.jit.is_tracing() or torch.compiler.is_exporting():
            raise InputError(
                "a whole model cannot be exported or traced: it searches each signal in NumPy, "
                "and a graph would keep only this one's fills. Its .reservoir can be; "
                "to move the model, copy its checkpoint"
            )
        if torch.compiler.is_dynamo_compiling():
            return cast(Tensor, torch.compiler.disable(self.forward)(signals, fs, **options))
        from reservoir_ebm.imputation.imputer import Imputer  # which is built on this class

        if not isinstance(signals, Tensor) or signals.ndim not in (2, 3):
            raise InputError("give a tensor of shape (batch, samples) or (batch, samples, leads)")
        imputer, filled = Imputer(self), signals.detach().to("cpu", torch.float64, copy=True)
        with torch.autocast(signals.device.type, enabled=False):
            for signal in filled.numpy():
                signal[:] = imputer.impute(signal, fs, **options).signal
        return torch.where(signals.isnan(), filled.to(signals), signals)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Behind `.to()` and `.double()`: weights move, but keep the types of the kernels."""

        def moved(tensor: Tensor) -> Tensor:
            result = fn(tensor)
            return result if result.dtype == tensor.dtype else tensor.to(result.device)

        return cast(Self, super()._apply(moved, recurse))

    def fills(self, evidence: Sequence[Evidence]) -> list[Fill]:
        """Blend each gap's evidence, and give it an interval, an energy and a verdict."""
        fills: dict[int, Fill] = {}
        for batch in Batch.all_of(evidence):
            may_trust = self.guided.fitted or not batch.first.guided
            calibration = self.guided if batch.first.guided and may_trust else self.alone
            fills.update(zip(batch.places, calibration(self.blend(batch), may_trust), strict=True))
        return [fills[at] for at in range(len(evidence))]

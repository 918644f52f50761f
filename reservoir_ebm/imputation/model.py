"""A model: a fixed reservoir, a trained head, and what is fitted to its fills after training."""

from collections.abc import Callable
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from reservoir_ebm.core.arrays import Array, Mask
from reservoir_ebm.core.gaps import MAX_GAP_S, Fill, Gap, Verdict, insert_fills
from reservoir_ebm.errors import InputError
from reservoir_ebm.heads import Head
from reservoir_ebm.heads.energy import Mixture
from reservoir_ebm.imputation.calibration.clipping import Peaks
from reservoir_ebm.imputation.calibration.features import RawFills
from reservoir_ebm.imputation.calibration.migrations import from_earlier_formats
from reservoir_ebm.imputation.calibration.verdicts import Calibration
from reservoir_ebm.imputation.energy import ScoredFill, with_energies
from reservoir_ebm.imputation.engine import Engine, Piece
from reservoir_ebm.imputation.excerpt import scale_of
from reservoir_ebm.imputation.request import Request
from reservoir_ebm.reservoirs import Reservoir

SHOWN_WEIGHT = 0.4  # of the fill that is shown, beside members whose weights sum to 1
UNREADABLE = 0.5  # of the signal on one side of a gap, from which its fill is never reliable
VERDICTS: tuple[Verdict, Verdict] = "uncertain", "reliable"


class Model(nn.Module):
    """Everything that a checkpoint holds.

    `alone` and `guided` calibrate the fills of gaps in which nothing was seen, and the rest.
    """

    def __init__(self, reservoir: Reservoir, head: Head[Any]) -> None:
        super().__init__()
        self.reservoir, self.head = reservoir, head
        self.alone, self.guided, self.peaks = Calibration(), Calibration(), Peaks()
        self.register_load_state_dict_pre_hook(from_earlier_formats)  # type: ignore[no-untyped-call]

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
        if not isinstance(signals, Tensor) or signals.ndim not in (2, 3):
            raise InputError("give a tensor of shape (batch, samples) or (batch, samples, leads)")
        filled = signals.detach().to("cpu", torch.float64, copy=True)
        with torch.autocast(signals.device.type, enabled=False):
            for signal in filled.numpy():
                request = Request.of(signal, fs, **options)
                pieces = self.engine(request).run(request.wanted, self.calibrated)
                fills = request.answered([gap.fill for piece in pieces for gap in piece])
                signal[:] = insert_fills(signal, ((fill.gap, fill.values) for fill in fills))
        return torch.where(signals.isnan(), filled.to(signals), signals)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Behind `.to()` and `.double()`: weights move, but keep the types of the kernels."""

        def moved(tensor: Tensor) -> Tensor:
            result = fn(tensor)
            return result if result.dtype == tensor.dtype else tensor.to(result.device)

        return cast(Self, super()._apply(moved, recurse))  # type: ignore[no-untyped-call]

    def engine(self, request: Request, **settings: Any) -> Engine:
        asked = request.leads, request.finder, request.options.max_gap_s, request.clips_in
        return Engine(self.reservoir, self.head, *asked, **settings)

    def calibrated(self, piece: Piece) -> list[ScoredFill]:
        """Each gap's fill in its lead's unit, with its interval, energy and verdict."""
        return with_energies(self.without_energies(piece))

    def without_energies(self, piece: Piece) -> list[ScoredFill]:
        """The same, before each fill's own energy is worked out."""
        ensembles, rows = piece.ensembles, piece.ensembles.rows
        raw, (level, gain) = RawFills(ensembles, piece.leads), scale_of(piece.leads, ensembles.gaps)
        scores, reliable = self._scores(raw)
        lower, upper = raw.interval(scores[:, 2:])
        curves = level + gain * np.array([ensembles.whole, lower, upper, ensembles.estimate])
        curves[1:3] = np.minimum(*curves[1:3]), np.maximum(*curves[1:3])
        errors = np.exp(scores[:, 0]) * raw.errors * rows.means(np.abs(gain))

        made = []
        for row, ((start, stop, lead), (values, *rest), own_level, own_gain) in enumerate(
            zip(ensembles.gaps.tolist(), *map(rows.split, (curves, level, gain)), strict=True)
        ):
            gap = Gap(lead, start, stop, np.nan, float(errors[row]), VERDICTS[int(reliable[row])])
            fill = Fill(gap, values, *rest)
            members = ensembles.members[row]
            weights = ensembles.weights[row]
            if clips := piece.clips_in(gap):
                fill = self.peaks(fill, clips)
                members = members + (fill.values - values) / own_gain
            shown = np.vstack([(fill.values - own_level) / own_gain, members], dtype=np.float32)
            mixture = Mixture(
                self.head.residual,
                shown,
                np.append(SHOWN_WEIGHT, weights),
                piece.leads[lead].model_fs,
            )
            made.append(
                ScoredFill(fill, ensembles.energies[row] or mixture, own_level, own_gain, mixture)
            )
        return made

    def _scores(self, raw: RawFills) -> tuple[Array, Mask]:
        """Those of `Calibration`, and which fills are reliable.

        Validation data vouch only for gaps like their own: in signal of the right kind, and no
        longer than the default limit.
        """
        features, guided = raw.features(), raw.guided & self.guided.fitted
        scores = self.alone.scores(features)
        reliable = self.alone.reliable(scores, raw.kinds) & ~raw.guided
        if guided.any():
            scores[guided] = self.guided.scores(features[guided])
            reliable[guided] = self.guided.reliable(scores[guided], raw.kinds[guided])
        reliable &= raw.ensembles.feature("unreadable beside") < UNREADABLE
        return scores, reliable & (raw.seconds <= MAX_GAP_S)

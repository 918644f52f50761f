"""The entry point for filling a recording or an array, and for finding its beats and its damage."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike
from torch import Tensor

from reservoir_ebm.beats.finder import Neighbours
from reservoir_ebm.core.findings import Damage
from reservoir_ebm.core.gaps import Fill, insert_fills
from reservoir_ebm.imputation.energy import checked_completions, energies
from reservoir_ebm.imputation.engine import PIECE_S, Piece
from reservoir_ebm.imputation.model import Model
from reservoir_ebm.imputation.request import Request
from reservoir_ebm.imputation.result import Imputation, Origin
from reservoir_ebm.imputation.stream import Stream
from reservoir_ebm.recordings import Recording
from reservoir_ebm.recordings.reading import Kinds

if TYPE_CHECKING:
    import pandas as pd

Given = Recording | ArrayLike
Progress = Callable[[int, int], None]


class Imputer:
    """Fills gaps with a model. Long signals are worked on `piece_s` seconds at a time.

    Each method takes a `Recording`, or a `(samples,)` or `(samples, leads)` array at `fs` Hz with
    NaN where it is missing. `options` are the fields of `request.Options`.
    """

    def __init__(self, model: Model, piece_s: float = PIECE_S) -> None:
        self.model, self.piece_s = model, piece_s

    @property
    def module(self) -> Model:
        """The model as a `torch.nn.Module`: call it on a batch of signals and their rate."""
        return self.model

    def impute(self, signal: Given, fs: float | None = None, **options: Any) -> Imputation:
        """Fill the gaps. One of over 5 s is filled as far as its beats were seen."""
        request = Request.of(signal, fs, **options)
        fills, neighbours = self.fills(request)
        filled = insert_fills(request.signal, ((fill.gap, fill.values) for fill in fills))
        origin = Origin.of(self.model, request, fills, neighbours, self.piece_s)
        return Imputation(filled, request.fs, fills, 0, origin)

    def fill_gaps(
        self,
        signal: Given,
        fs: float | None = None,
        *,
        progress: Progress | None = None,
        **options: Any,
    ) -> list[Fill]:
        """As `impute`, but only the fills, so that a long signal is never copied.

        `progress` is told how many gaps are done, and how many there are to fill.
        """
        return self.fills(Request.of(signal, fs, **options), progress)[0]

    def find_damage(
        self, signal: Given, fs: float | None = None, kinds: Kinds = None
    ) -> list[Damage]:
        """The measured stretches that are no use, by lead and then time: see `Damage`."""
        return Request.of(signal, fs, kinds=kinds).with_damage().damage or []

    def find_beats(
        self,
        signal: Given,
        fs: float | None = None,
        kinds: Kinds = None,
        *,
        lead: int | None = None,
        **options: Any,
    ) -> "pd.DataFrame":
        """The table of `Imputation.beats`, with nothing filled."""
        return Request.of(signal, fs, kinds=kinds, **options).with_damage().finder.table(lead)

    def energy(
        self, signal: Given, fs: float | None, completions: ArrayLike | Tensor, **options: Any
    ) -> Tensor:
        """How implausible each of `(n, *signal.shape)` completions is in each gap: `(n, gaps)`.

        It is differentiable in the completions, of which only the samples in the gaps count.
        Gaps come in the order of `result.gaps`, and one that is left open has NaN.
        """
        return self.energy_function(signal, fs, **options)(completions)

    def energy_function(
        self, signal: Given, fs: float | None = None, **options: Any
    ) -> Callable[[ArrayLike | Tensor], Tensor]:
        """`energy` as a function of the completions alone, so that the reservoir runs only once."""
        request = Request.of(signal, fs, **options)
        engine = self.model.engine(request, piece_s=self.piece_s)
        pieces = engine.run(request.wanted, self.model.calibrated)
        made = sorted(
            (gap for piece in pieces for gap in piece),
            key=lambda gap: (gap.fill.gap.lead, gap.fill.gap.start),
        )
        answers = request.answered([gap.fill for gap in made])
        gaps, shape = [fill.gap for fill in answers], request.signal.shape
        return lambda completions: energies(checked_completions(completions, shape), gaps, made)

    def stream(self, fs: float | None = None, kinds: Kinds = None) -> Stream:
        """Fill a live signal as it arrives: see `Stream`."""
        return Stream(self.model, fs, kinds)

    def fills(
        self, request: Request, progress: Progress | None = None
    ) -> tuple[list[Fill], list[Neighbours]]:
        """Those of `Request.answered`, and the neighbours that hinted at their beats."""

        def finished(piece: Piece) -> tuple[list[Fill], list[Neighbours]]:
            return [gap.fill for gap in self.model.calibrated(piece)], piece.neighbours

        fills, neighbours, total = [], [], sum(map(len, request.wanted))
        engine = self.model.engine(request, piece_s=self.piece_s)
        for done, hints in engine.run(request.wanted, finished):
            fills += done
            neighbours += hints
            if progress:
                progress(min(len(fills), total), total)
        return request.answered(fills), neighbours

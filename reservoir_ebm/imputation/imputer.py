"""The entry point for filling a recording or an array."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from reservoir_ebm.core.arrays import Array, Mask
from reservoir_ebm.core.gaps import Fill, Gap
from reservoir_ebm.core.spans import overlapping, without
from reservoir_ebm.damage.finder import Damage
from reservoir_ebm.imputation.calibration.evidence import Evidence
from reservoir_ebm.imputation.draws import draw
from reservoir_ebm.imputation.energy import checked_completions, energies, with_energy
from reservoir_ebm.imputation.engine import FillEngine, fills_in
from reservoir_ebm.imputation.model import Model
from reservoir_ebm.imputation.request import Request, damage_in
from reservoir_ebm.imputation.result import Imputation, insert_fills
from reservoir_ebm.imputation.stream import Stream
from reservoir_ebm.recordings import Recording

Progress = Callable[[int, int], None]


class Imputer:
    """Fills gaps with a model. Long signals are worked on `piece_s` seconds at a time."""

    def __init__(self, model: Model, piece_s: float = 900.0) -> None:
        self.model, self.piece_s = model, piece_s

    @property
    def module(self) -> Model:
        """The model as a `torch.nn.Module`: call it on a batch of signals and their rate."""
        return self.model

    def impute(
        self,
        signal: Recording | ArrayLike,
        fs: float | None = None,
        *,
        max_gap_s: float | None = None,
        fill_suspect: bool = False,
        untrusted: Mask | None = None,
        kinds: str | Sequence[str] | None = None,
        fill_artefacts: bool = False,
        marked: Sequence[tuple[float, float]] = (),
    ) -> Imputation:
        """Fill a `Recording`, or the NaN in a `(samples,)` or `(samples, leads)` array at `fs` Hz.

        A gap of over 5 s is filled as far as another lead carries the beats; `max_gap_s` sets a
        limit of your own. `fill_suspect` replaces a recording's flat and clipped stretches too.
        `untrusted`, of the signal's shape, marks samples that must not inform a fill, as a
        recording's earlier fills and suspect samples never do. `kinds` names each column's kind
        of signal; by default all are `ecg`. `fill_artefacts` replaces the `lead_off` and `artefact`
        that `find_damage` finds, and `marked` the stretches that it names, in seconds.
        """
        request = Request.of(
            signal, fs, max_gap_s, fill_suspect, untrusted, kinds, fill_artefacts, marked
        )
        evidence = self.evidence(request)
        fills = self._asked_for(request, self._bounded(request, evidence))
        filled = insert_fills(request.signal, ((fill.gap, fill.values) for fill in fills))
        request = request.on(filled)
        heads = [replace(each, beats=None) for each in evidence]
        return Imputation(
            filled, request.fs, fills, 0, partial(self._draw, request, heads), request
        )

    def fill_gaps(
        self,
        signal: Recording | ArrayLike,
        fs: float | None = None,
        *,
        max_gap_s: float | None = None,
        fill_suspect: bool = False,
        untrusted: Mask | None = None,
        kinds: str | Sequence[str] | None = None,
        progress: Progress | None = None,
        fill_artefacts: bool = False,
        marked: Sequence[tuple[float, float]] = (),
    ) -> list[Fill]:
        """As `impute`, but only the fills, so that a long signal is never copied.

        `progress` is told how many gaps are done, and how many there are to fill.
        """
        request = Request.of(
            signal, fs, max_gap_s, fill_suspect, untrusted, kinds, fill_artefacts, marked
        )
        return self.fills(request, progress)

    def find_damage(
        self,
        signal: Recording | ArrayLike,
        fs: float | None = None,
        kinds: str | Sequence[str] | None = None,
    ) -> list[Damage]:
        """The measured stretches that are no use, by lead and then time: see `Damage`."""
        return damage_in(signal, fs, kinds)

    def energy(
        self,
        signal: Recording | ArrayLike,
        fs: float | None,
        completions: ArrayLike | Tensor,
        **options: Any,
    ) -> Tensor:
        """How implausible each of `(n, *signal.shape)` completions is in each gap: `(n, gaps)`.

        It is differentiable in the completions, of which only the samples in the gaps count.
        Gaps come in the order of `result.gaps`, and one that is left open has NaN. `options` are
        those of `impute`.
        """
        return self.energy_function(signal, fs, **options)(completions)

    def energy_function(
        self, signal: Recording | ArrayLike, fs: float | None = None, **options: Any
    ) -> Callable[[ArrayLike | Tensor], Tensor]:
        """`energy` as a function of the completions alone, so that the reservoir runs only once."""
        request = Request.of(signal, fs, **options)
        evidence = self.evidence(request)
        fills = self._bounded(request, evidence)
        gaps = [fill.gap for fill in self._asked_for(request, fills)]
        made, shape = list(zip(fills, evidence, strict=True)), request.signal.shape
        return lambda completions: energies(checked_completions(completions, shape), gaps, made)

    def stream(self, fs: float | None = None, kinds: str | Sequence[str] | None = None) -> Stream:
        """Fill a live signal as it arrives: see `Stream`."""
        return Stream(self.model, fs, kinds)

    def evidence(self, request: Request, **settings: Any) -> list[Evidence]:
        """What the head and the beats say of each gap that can be filled: see `FillEngine`."""
        engine = FillEngine(self.model, request.leads, self.piece_s, request.max_gap_s, **settings)
        return engine.evidence(request.wanted)

    def fills(self, request: Request, progress: Progress | None = None) -> list[Fill]:
        """One for each gap, and for each damaged stretch that is replaced."""
        return self._asked_for(
            request, self._bounded(request, self.evidence(request, progress=progress))
        )

    def _asked_for(self, request: Request, fills: Sequence[Fill]) -> list[Fill]:
        """One for each gap of the request: cut to it, derived, or left open."""
        by_lead: list[list[Fill]] = [[] for _ in request.leads]
        for fill in fills:
            by_lead[fill.gap.lead].append(fill)
        fills = list(request.derived)
        for lead, (own, wanted) in enumerate(zip(by_lead, request.wanted, strict=True)):
            fills += fills_in(lead, wanted, own, without(wanted, request.suspects[lead]))
        return sorted(fills, key=lambda fill: (fill.gap.lead, fill.gap.start))

    def _bounded(self, request: Request, evidence: Sequence[Evidence]) -> list[Fill]:
        """The fills, with their clipped stretches beyond the rail."""
        fills = self.model.fills(evidence)
        for at, each in enumerate(evidence):
            if clips := request.clips_in(fills[at].gap):
                fills[at] = with_energy(self.model.peaks(fills[at], clips), each)
        return fills

    def _draw(
        self, request: Request, made: Sequence[Evidence], count: int, seed: int | None
    ) -> Iterator[tuple[Gap, Array]]:
        rng = np.random.default_rng(seed)
        evidence = self.evidence(request, draws=count, seed=int(rng.integers(2**32)), made=made)
        fills = self._bounded(request, evidence)
        for each, fill in zip(evidence, fills, strict=True):
            draws = draw(each, fill, request.clips_in(fill.gap), count, rng)
            wanted, start = request.wanted[fill.gap.lead], fill.gap.start
            for span in wanted[overlapping(wanted, start, fill.gap.stop)].tolist():
                gap = fill.within(*span).gap
                yield gap, draws[:, gap.start - start : gap.stop - start]

"""A filled signal, with all that is known about each fill."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from reservoir_ebm.beats.finder import Neighbours
from reservoir_ebm.core.arrays import Array, Signal
from reservoir_ebm.core.findings import Damage, Finding, findings_of
from reservoir_ebm.core.gaps import Fill, Gap, insert_fills
from reservoir_ebm.core.spans import overlapping
from reservoir_ebm.errors import InputError
from reservoir_ebm.imputation.engine import Piece
from reservoir_ebm.imputation.model import Model
from reservoir_ebm.imputation.request import Request

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from reservoir_ebm.analysis.periods import Events

DRAWS_AT_ONCE = 32


@dataclass(frozen=True)
class Origin:
    """What a result was made from. `replaced` are the samples that its fills took the place of."""

    model: Model
    request: Request
    replaced: list[tuple[Gap, Signal]]
    neighbours: Sequence[Neighbours]
    piece_s: float

    @classmethod
    def of(
        cls,
        model: Model,
        request: Request,
        fills: Sequence[Fill],
        neighbours: Sequence[Neighbours],
        piece_s: float,
    ) -> "Origin":
        columns = request.signal.reshape(len(request.signal), -1)
        gaps = [fill.gap for fill in fills if fill.gap.verdict != "left_open"]
        replaced = [(gap, columns[gap.start : gap.stop, gap.lead].copy()) for gap in gaps]
        return cls(model, request, replaced, neighbours, piece_s)


@dataclass(frozen=True, eq=False)
class Imputation:
    """`signal` is the most plausible completion, with whole beats.

    It, `estimate`, `lower` and `upper` have the input's shape and unit, and its measured samples.

    From a stream, `signal` is the stretch that begins at sample `start`, and gaps count their
    samples from the beginning of the stream.
    """

    signal: Signal
    fs: float
    fills: list[Fill] = field(repr=False)
    start: int = 0
    _origin: Origin | None = field(default=None, repr=False)
    _tables: dict[int | None, "pd.DataFrame"] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def gaps(self) -> list[Gap]:
        """One for each run of NaN in the input, by lead and then by time."""
        return [fill.gap for fill in self.fills]

    @cached_property
    def estimate(self) -> Signal:
        """The value with the least expected error at each sample. It blurs unsure beats."""
        return self._with(lambda fill: fill.estimate)

    @cached_property
    def lower(self) -> Signal:
        """The lower end of the 90% interval."""
        return self._with(lambda fill: fill.lower)

    @cached_property
    def upper(self) -> Signal:
        """The upper end of the 90% interval."""
        return self._with(lambda fill: fill.upper)

    @property
    def damage(self) -> list[Damage]:
        """The measured stretches that are no use, whether they were kept or replaced."""
        if not self._origin:
            return []
        known = self._origin.request.damage
        return (self._checked.damage or []) if known is None else known

    @property
    def findings(self) -> list[Finding]:
        """Each gap and each damaged stretch, with its cause and what was done with it."""
        return findings_of(self.damage, self.fills)

    def sample(self, n: int, seed: int | None = None) -> Signal:
        """`(n, *signal.shape)`: whole plausible completions, to carry doubt into an analysis."""
        if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 1:
            raise InputError(f"the number of samples to draw must be 1 or more, not {n!r}")
        drawn = np.repeat(self.signal.reshape(1, len(self), -1), n, axis=0)
        rng = np.random.default_rng(seed)
        for first in range(0, n, DRAWS_AT_ONCE):
            some = drawn[first : first + DRAWS_AT_ONCE]
            for gap, completions in self._draws(len(some), int(rng.integers(2**32))):
                some[:, gap.start : gap.stop, gap.lead] = completions
        return drawn.reshape(n, *self.signal.shape)

    def beats(self, lead: int | None = None) -> "pd.DataFrame":
        """A row a beat: `time_s`, `filled`, `ectopic`, `doubt_s`, `rr_ms` and `nn`.

        They are timed as in one lead: by default, the ECG, or else the pulse, that shows them best.
        """
        if lead not in self._tables:
            self._tables[lead] = self._checked.finder.table(lead, self._made.neighbours)
        return self._tables[lead].copy()

    def hrv(
        self, window_s: float | None = None, lead: int | None = None, events: "Events" = None
    ) -> "pd.DataFrame":
        """`reservoir_ebm.hrv` of the `beats`."""
        from reservoir_ebm.analysis.hrv import hrv  # it brings pandas and SciPy

        return hrv(self.beats(lead), window_s, events)

    def plot(self, **options: Any) -> "Figure":
        """The least trusted gaps, each with its context and interval: see `plot.plot_fills`."""
        from reservoir_ebm.imputation.plot import CONTEXT_S, plot_fills

        slowness = (
            max(lead.kind.slowness for lead in self._origin.request.leads) if self._origin else 1
        )
        options.setdefault("context_s", CONTEXT_S * slowness)
        return plot_fills(self.signal, self.fs, self.fills, self.damage, **options)

    @property
    def _made(self) -> Origin:
        if self._origin is None:
            raise InputError(
                "a stream keeps too little to draw from or find beats in; use impute on the whole"
            )
        return self._origin

    @cached_property
    def _request(self) -> Request:
        return self._made.request.on(insert_fills(self.signal, self._made.replaced))

    @cached_property
    def _checked(self) -> Request:
        return self._request.with_damage()

    def _draws(self, count: int, seed: int) -> Iterator[tuple[Gap, Array]]:
        """So many members of each filled gap's mixture. The members of all leads go together."""
        model, request, rng = self._made.model, self._request, np.random.default_rng(seed)
        filled: list[list[Gap]] = [[] for _ in request.leads]
        for gap, _ in self._made.replaced:
            filled[gap.lead].append(gap)
        spans = [np.array([(gap.start, gap.stop) for gap in own]).reshape(-1, 2) for own in filled]

        def members(piece: Piece) -> Iterator[tuple[Gap, Array]]:
            copied = piece.ensembles.feature("has copies").tolist()
            for made, in_step in zip(model.without_energies(piece), copied, strict=True):
                whole, rows = made.fill.gap, made.mixture.members[1:]
                weights = made.mixture.weights[1:]
                drawn = rng.choice(len(rows), count, p=weights / weights.sum())
                values = made.level + made.gain * rows[np.arange(count) if in_step else drawn]
                for clip in request.clips_in(whole):
                    part = values[:, clip.start - whole.start : clip.stop - whole.start]
                    part[:] = (np.maximum if clip.side > 0 else np.minimum)(part, clip.rail)
                inside = overlapping(spans[whole.lead], whole.start, whole.stop)
                for gap in filled[whole.lead][inside]:
                    yield gap, values[:, gap.start - whole.start : gap.stop - whole.start]

        engine = model.engine(request, piece_s=self._made.piece_s, members=count, seed=seed)
        for piece in engine.run(request.wanted, members):
            yield from piece

    def _with(self, curve: Callable[[Fill], Array]) -> Signal:
        return insert_fills(
            self.signal, ((fill.gap, curve(fill)) for fill in self.fills), self.start
        )

    def __len__(self) -> int:
        return len(self.signal)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Signal:
        return np.array(self.signal, dtype=dtype, copy=copy)

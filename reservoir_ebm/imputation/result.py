"""A filled signal, with all that is known about each fill."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from reservoir_ebm.analysis.beats import DRAWS, BeatSeries
from reservoir_ebm.analysis.hrv import hrv_table
from reservoir_ebm.core.arrays import Array, Signal
from reservoir_ebm.core.gaps import Fill, Gap
from reservoir_ebm.damage.finder import Damage
from reservoir_ebm.errors import InputError
from reservoir_ebm.imputation.heartbeats import beat_series
from reservoir_ebm.imputation.request import Request, damage_in

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

# A count and a seed -> that many completions of each gap.
Draw = Callable[[int, int | None], Iterable[tuple[Gap, Array]]]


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
    _draw: Draw | None = field(default=None, repr=False)
    _request: Request | None = field(default=None, repr=False)
    _found: dict[int | None, tuple[int, BeatSeries]] = field(
        default_factory=dict, init=False, repr=False
    )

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

    @cached_property
    def damage(self) -> list[Damage]:
        """The measured stretches that are no use, whether they were kept or replaced."""
        if self._request is None:
            return []
        if self._request.damage is not None:
            return self._request.damage
        measured = self._with(lambda fill: np.broadcast_to(np.nan, len(fill.values)))
        return damage_in(measured, self.fs, [lead.kind.name for lead in self._request.leads])

    def sample(self, n: int, seed: int | None = None) -> Signal:
        """`(n, *signal.shape)`: whole plausible completions, to carry doubt into an analysis."""
        if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 1:
            raise InputError(f"the number of samples to draw must be 1 or more, not {n!r}")
        if self._draw is None:
            raise InputError("a stream keeps too little to draw from; use impute on the whole")
        drawn = np.repeat(self.signal.reshape(1, len(self), -1), n, axis=0)
        for gap, completions in self._draw(int(n), seed):
            drawn[:, gap.start : gap.stop, gap.lead] = completions
        return drawn.reshape(n, *self.signal.shape)

    def beats(self, lead: int | None = None) -> "pd.DataFrame":
        """A row a beat: `time_s`, `filled`, `ectopic`, `doubt_s`, `rr_ms` and `nn`.

        They are timed in one lead: by default, the ECG, or else the pulse, that is most measured.
        """
        return self._series(lead)[1].table()

    def hrv(self, window_s: float | None = None, lead: int | None = None) -> "pd.DataFrame":
        """Heart rate and its variability with 90% intervals: one row, or one for each window."""
        lead, series = self._series(lead)
        table = hrv_table(series, window_s)
        table.insert(0, "lead", lead)
        return table

    def _series(self, lead: int | None) -> tuple[int, BeatSeries]:
        if self._request is None or self._draw is None:
            raise InputError("a stream keeps too little to find beats in; use impute on the whole")
        if lead not in self._found:
            draws = self._draw(DRAWS, 0)
            self._found[lead] = beat_series(self._request, self.damage, self.gaps, draws, lead)
        return self._found[lead]

    def plot(self, **options: Any) -> "Figure":
        """The least trusted gaps, each with its context and interval: see `plot.plot_fills`."""
        from reservoir_ebm.imputation.plot import CONTEXT_S, plot_fills

        slowness = max(lead.kind.slowness for lead in self._request.leads) if self._request else 1
        options.setdefault("context_s", CONTEXT_S * slowness)
        return plot_fills(self.signal, self.fs, self.fills, self.damage, **options)

    def _with(self, curve: Callable[[Fill], Array]) -> Signal:
        return insert_fills(
            self.signal, ((each.gap, curve(each)) for each in self.fills), self.start
        )

    def __len__(self) -> int:
        return len(self.signal)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Signal:
        return np.array(self.signal, dtype=dtype, copy=copy)


def insert_fills(signal: Signal, parts: Iterable[tuple[Gap, Array]], start: int = 0) -> Signal:
    """A copy of a signal that begins at sample `start`, with the values of gaps written in."""
    filled = signal.copy()
    columns = filled if filled.ndim == 2 else filled[:, None]
    for gap, values in parts:
        first, last = max(gap.start, start), min(gap.stop, start + len(signal))
        if first < last:
            part = values[first - gap.start : last - gap.start]
            columns[first - start : last - start, gap.lead] = part
    return filled

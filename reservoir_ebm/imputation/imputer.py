"""The entry point for filling an array."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from reservoir_ebm.core.arrays import Array, Mask, Signal
from reservoir_ebm.core.gaps import MAX_GAP_S, Fill, Gap, Verdict, longest_gap
from reservoir_ebm.errors import InputError
from reservoir_ebm.imputation.calibration import CONFIDENCE, RIGHT_ERROR
from reservoir_ebm.imputation.checks import checked_limit, checked_rate, checked_signal
from reservoir_ebm.imputation.engine import FillEngine
from reservoir_ebm.imputation.lead import Lead
from reservoir_ebm.imputation.model import Model
from reservoir_ebm.imputation.raw_fill import RawFill
from reservoir_ebm.imputation.result import Imputation, insert_fills
from reservoir_ebm.imputation.sampling import draw

if TYPE_CHECKING:
    from reservoir_ebm.imputation.stream import Stream


class Imputer:
    """Fills gaps with a model. Long signals are worked on `piece_s` seconds at a time."""

    def __init__(self, model: Model, piece_s: float = 900.0) -> None:
        self.model, self.piece_s = model, piece_s

    def impute(
        self,
        signal: ArrayLike,
        fs: float | None = None,
        *,
        max_gap_s: float = MAX_GAP_S,
        untrusted: Mask | None = None,
    ) -> Imputation:
        """Fill the NaN in a `(samples,)` or `(samples, leads)` signal of any unit, at `fs` Hz.

        Gaps longer than `max_gap_s` are left open. `untrusted`, of the signal's shape, marks
        samples that are there but must not inform a fill, such as `Recording.filled`.
        """
        signal, fs = checked_signal(signal), checked_rate(fs)
        fills = self.fill_gaps(signal, fs, max_gap_s=max_gap_s, untrusted=untrusted)
        filled = insert_fills(signal, ((fill.gap, fill.values) for fill in fills))
        untrusted = None if untrusted is None else np.array(untrusted, dtype=bool)
        return Imputation(filled, fs, fills, 0, partial(self._draw, fs, max_gap_s, untrusted))

    def fill_gaps(
        self,
        signal: ArrayLike,
        fs: float | None = None,
        *,
        max_gap_s: float = MAX_GAP_S,
        untrusted: Mask | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> list[Fill]:
        """As `impute`, but only the fills, so that a long signal is never copied.

        `progress` is told how many gaps are done, and how many there are to fill.
        """
        leads = leads_of(checked_signal(signal), checked_rate(fs), untrusted)
        fills = []
        for index, raw_fills in enumerate(
            self.raw_fills(leads, checked_limit(max_gap_s), progress)
        ):
            done = {fill.gap.start: fill for fill in self.calibrate(index, raw_fills)}
            spans = leads[index].gaps.tolist()
            fills += [done.get(span[0]) or Fill.left_open(index, *span) for span in spans]
        return fills

    def stream(self, fs: float | None = None) -> "Stream":
        """Fill a live signal as it arrives: see `Stream`."""
        from reservoir_ebm.imputation.stream import Stream

        return Stream(self, checked_rate(fs))

    def raw_fills(
        self,
        leads: Sequence[Lead],
        max_gap_s: float = MAX_GAP_S,
        progress: Callable[[int, int], None] | None = None,
        members: bool = False,
    ) -> Iterator[list[RawFill]]:
        """For each lead, the uncalibrated fills of the gaps that can be filled."""
        wanted = [lead.gaps[lead.fillable(lead.gaps, max_gap_s)] for lead in leads]
        total, done = sum(map(len, wanted)), 0.0

        def advance(gaps: float) -> None:
            nonlocal done
            done += gaps
            if progress:
                progress(round(done), total)

        for lead, gaps in zip(leads, wanted, strict=True):
            others = [other for other in leads if other is not lead]
            engine = FillEngine(self.model, lead, others, self.piece_s, members, advance=advance)
            yield engine.fill(gaps) if len(gaps) else []

    def calibrate(self, lead: int, raw_fills: Sequence[RawFill]) -> list[Fill]:
        """Give each raw its interval, expected error and verdict."""
        if not raw_fills:
            return []
        scores = self.model.alone(raw_fills)
        guided = np.array([raw.guided for raw in raw_fills])
        if guided.any() and self.model.guided.fitted:
            scores[guided] = self.model.guided([raw for raw in raw_fills if raw.guided])
        else:
            scores[guided, 1] = 0
        fills = []
        for raw, (error, chance, *shape) in zip(raw_fills, scores.tolist(), strict=True):
            tested = raw.stop - raw.start <= longest_gap(MAX_GAP_S, raw.fs)
            sure = tested and raw.plausible and chance >= CONFIDENCE and error <= RIGHT_ERROR
            verdict: Verdict = "reliable" if sure else "uncertain"
            energy, values = raw.completion.energy, raw.values
            gap = Gap(lead, raw.start, raw.stop, energy, error * raw.height, verdict)
            reach = np.exp(raw.terms() @ shape) * raw.widths * np.abs(raw.gain)
            below, above = reach if raw.gain[0] > 0 else reach[::-1]
            fills.append(Fill(gap, values, values - below, values + above))
        return fills

    def _draw(
        self,
        fs: float,
        max_gap_s: float,
        untrusted: Mask | None,
        signal: Signal,
        count: int,
        seed: int | None,
    ) -> Iterator[tuple[Gap, Array]]:
        rng = np.random.default_rng(seed)
        leads = leads_of(signal, fs, untrusted)
        for index, raw_fills in enumerate(self.raw_fills(leads, max_gap_s, members=True)):
            for raw, fill in zip(raw_fills, self.calibrate(index, raw_fills), strict=True):
                yield fill.gap, draw(raw, fill, count, rng)


def leads_of(signal: Signal, fs: float, untrusted: Mask | None = None) -> list[Lead]:
    """The columns of a checked signal."""
    leads = [Lead(column, fs) for column in signal.reshape(len(signal), -1).T]
    if untrusted is None:
        return leads
    if np.shape(untrusted) != signal.shape:
        raise InputError(
            f"untrusted has the shape {np.shape(untrusted)}, but the signal {signal.shape}"
        )
    masks = np.asarray(untrusted, dtype=bool).reshape(len(signal), -1).T
    return [replace(lead, untrusted=mask) for lead, mask in zip(leads, masks, strict=True)]

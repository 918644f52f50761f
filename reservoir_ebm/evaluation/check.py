"""Can a model be trusted on this recording? Hide measured stretches, fill them, and compare."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

import numpy as np
import pandas as pd

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.spans import mask_of, spans_of
from reservoir_ebm.datasets import masks
from reservoir_ebm.errors import InputError
from reservoir_ebm.evaluation.trial import Trial
from reservoir_ebm.imputation.imputer import Imputer
from reservoir_ebm.recordings import Recording
from reservoir_ebm.signals.kind import Kind
from reservoir_ebm.signals.kinds import KINDS

LENGTHS_S = (0.1, 0.2, 0.5, 1.0, 2.0, 5.0)
EXCERPT_S = 120.0  # a long recording is tried in this many seconds at a time, spread over it
EXCERPTS = 5
LEAST_READABLE = 0.1  # the share of a lead that must be free of damage
FLANK_S = 1.0  # of measured signal on each side of a hidden stretch


def check_recording(
    recording: Recording,
    model: Imputer,
    *,
    lengths_s: Sequence[float] = LENGTHS_S,
    gaps: int = 30,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> pd.DataFrame:
    """Try up to `gaps` stretches of each length in each lead, fewer where there is no room.

    Each has its row of `Outcome.table`, with its `lead`, its `gap_s` and its trial's `coverage`.
    Only measured samples are hidden or shown: no earlier fill and nothing flat or clipped.
    Each lead is filled alone, as after a dropout of them all.
    """
    rng, fs, tables = np.random.default_rng(seed), recording.fs, []
    for lead, kind in enumerate(KINDS[name] for name in recording.kinds):
        excerpts = _excerpts(recording, lead)
        if not _is_readable(excerpts, fs, kind, model):
            continue
        for done, gap_s in enumerate(lengths_s, lead * len(lengths_s) + 1):
            count = gaps if gap_s <= kind.longest_alone_s else 0
            for trial in _trials(excerpts, fs, kind, gap_s, count, rng):
                outcome = trial.run(model.impute)
                coverage = outcome.covered.mean()
                tables.append(outcome.table().assign(lead=lead, gap_s=gap_s, coverage=coverage))
            if progress:
                progress(done, len(recording.leads) * len(lengths_s))
    if not tables:
        raise InputError(
            "there is nothing to check against: no lead has a few seconds in a row that "
            "were measured, are neither flat nor clipped, and look like its kind of signal"
        )
    return pd.concat(tables)


def _excerpts(recording: Recording, lead: int) -> list[Array]:
    """Stretches spread over the usable part of a lead, with NaN for all that was not measured."""

    def excerpt(start: int) -> Array:
        part = (slice(start, start + size), lead)
        unusable = recording.filled[part] | recording.suspect[part]
        return np.where(unusable, np.nan, recording.signal[part].astype(np.float64))

    count = max(1, int(len(recording.signal) / recording.fs / EXCERPT_S))
    size = len(recording.signal) // count
    shares = np.array([np.mean(~np.isnan(excerpt(n * size))) for n in range(count)])
    usable = np.flatnonzero(shares >= shares.max() / 2)
    parts = np.array_split(usable, min(EXCERPTS, len(usable)))
    return [excerpt(part[len(part) // 2] * size) for part in parts]


def _is_readable(excerpts: list[Array], fs: float, kind: Kind, model: Imputer) -> bool:
    """On noise every method's error is the noise, and to beat the others there means nothing."""
    measured = sum(np.isfinite(excerpt).sum() for excerpt in excerpts)
    found = (span for excerpt in excerpts for span in model.find_damage(excerpt, fs, kind.name))
    return bool(sum(span.stop - span.start for span in found) < (1 - LEAST_READABLE) * measured)


def _trials(
    excerpts: list[Array], fs: float, kind: Kind, gap_s: float, gaps: int, rng: np.random.Generator
) -> Iterator[Trial]:
    """Up to `gaps` hidden stretches, in rounds over the excerpts. No sample is hidden twice."""
    length, flank = max(1, round(gap_s * fs)), round(FLANK_S * fs)
    slot = length + flank // 2  # it has play, so that the gaps do not keep step with the heart
    rounds = int(np.ceil(masks.spacing_s(gap_s) * fs / slot))
    places = [
        (number % rounds, excerpt, first + int(rng.integers(min(slot - length, last - first) + 1)))
        for excerpt, truth in enumerate(excerpts)
        for start, stop in spans_of(~np.isnan(truth)).tolist()
        for last in [stop - flank - length]
        for number, first in enumerate(range(start + flank, last + 1, slot))
    ]
    shuffled = (places[at] for at in rng.permutation(len(places)))
    chosen = sorted(sorted(shuffled, key=lambda place: place[0])[:gaps])
    for (_, excerpt), own in groupby(chosen, key=lambda place: place[:2]):
        truth, spans = excerpts[excerpt], [(start, start + length) for *_, start in own]
        yield Trial(truth[:, None], fs, mask_of(spans, len(truth)), kinds=(kind.name,))

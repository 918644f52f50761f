"""Intact signal to train on and to test on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path

import numpy as np
import scipy  # which loads its slow `signal` on first use

from reservoir_ebm.core.arrays import Array, Indices
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.datasets.listings import record_paths
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings import Recording
from reservoir_ebm.recordings.leads import NoSuchLeadError, NothingToFillError
from reservoir_ebm.recordings.reading import read_by_rate
from reservoir_ebm.signals.kind import Kind, KindName
from reservoir_ebm.signals.kinds import DEFAULT, KINDS, kinds_named
from reservoir_ebm.signals.scaling import BLOCK_S, blocks_of, ranges_of
from reservoir_ebm.signals.units import VOLTS
from reservoir_ebm.signals.words import words

PEAK_WITHIN_S = 0.05
ARTEFACT = 4.0  # times the upper quartile of the blocks' ranges


@dataclass(frozen=True, eq=False)
class Segment:
    """A stretch of one record, from `start_s` on. `leads` is (samples, leads), NaN where unusable.

    The first lead is the one that gets gaps; the others may help to fill them.
    """

    name: str
    patient: str
    leads: Array
    fs: float
    unit: str = "mV"
    start_s: float = 0.0
    detections_s: Array | None = None  # from the record's start; see `detected`
    kinds: tuple[KindName, ...] = ()  # of each lead; by default all are ECG
    files: tuple[Path, ...] = ()  # that it was read from

    @property
    def kind(self) -> Kind:
        return KINDS[self.kinds[0] if self.kinds else DEFAULT.name]

    def of_leads(self, leads: Sequence[int]) -> "Segment":
        kinds = tuple(self.kinds[lead] for lead in leads) if self.kinds else ()
        return replace(self, leads=self.leads[:, leads], kinds=kinds)

    @property
    def signal(self) -> Array:
        return self.leads[:, 0]

    @property
    def seconds(self) -> float:
        return len(self.leads) / self.fs

    @cached_property
    def beats(self) -> Indices:
        """Detected beats, each moved to the sample that stands out most from its surroundings."""
        if self.detections_s is None:
            beats = self.kind.find_beats(self.signal, self.fs)
        else:
            beats = np.round((self.detections_s - self.start_s) * self.fs).astype(np.int64)
            beats = beats[(beats >= 0) & (beats < len(self.leads))]
        reach = max(1, round(PEAK_WITHIN_S * self.fs))
        around = interpolate_linear(self.signal).take(
            beats[:, None] + np.arange(-3 * reach, 3 * reach + 1), mode="clip"
        )
        heights = np.abs(around[:, 2 * reach : -2 * reach] - np.median(around, 1, keepdims=True))
        peaks: Indices = np.clip(beats + heights.argmax(1) - reach, 0, len(self.leads) - 1)
        return peaks

    def detected(self, fs: float) -> "Segment":
        """With its beats found now, at this rate, for every part that is cut from it.

        The detector's thresholds follow the largest waves, and it would miss the beats long after
        an artefact. So it is not shown those.
        """
        signal = replace(self, leads=self.leads[:, :1]).resampled(fs).signal
        ranges = ranges_of(blocks_of(signal, block := round(BLOCK_S * fs)))
        wild = ranges > ARTEFACT * np.nanquantile([0, *ranges], 0.75)  # a flat lead has only the 0
        signal = np.where(wild.repeat(block)[: len(signal)], np.nan, signal)
        return replace(self, detections_s=self.start_s + self.kind.find_beats(signal, fs) / fs)

    def cut(self, first: int, last: int) -> "Segment":
        """Samples `first` to `last`."""
        return replace(self, leads=self.leads[first:last], start_s=self.start_s + first / self.fs)

    def resampled(self, fs: float) -> "Segment":
        """At another rate, to 0.1%. A sample next to a missing one is missing."""
        up, down = Fraction(fs / self.fs).limit_denominator(1000).as_integer_ratio()
        if up == down:
            return replace(self, fs=fs)
        columns = []
        for lead in self.leads.T:
            level = np.nan_to_num(np.fmax.reduce(lead) + np.fmin.reduce(lead)) / 2
            centred = interpolate_linear(lead) - level
            column = scipy.signal.resample_poly(centred, up, down, padtype="edge") + level
            if np.isnan(lead).any():
                lost = np.concatenate([[0], np.cumsum(np.isnan(lead))])
                ends = (np.arange(len(column)) + np.array([[-1], [1]])) * down // up + [[0], [1]]
                column[np.diff(lost.take(ends, mode="clip"), axis=0)[0] > 0] = np.nan
            columns.append(column)
        return replace(self, leads=np.stack(columns, 1), fs=fs)


def read_segments(
    records: str | Path | Sequence[str | Path],
    *,
    lead: int | str = 0,
    fs: float | None = None,
    start_s: float = 0.0,
    seconds: float | None = None,
    same_person: Sequence[Sequence[str]] = (),
    kinds: Sequence[str] | None = None,
) -> list[Segment]:
    """One segment per record, in mV where the unit is known; with `lead="all"`, one per lead.

    A number and `all` count the ECG leads, or else every channel of the given `kinds`. A name picks
    any channel. With a name or `kinds`, the file's other waves at that rate stand beside it, and
    records that have no such channel are skipped.
    Earlier fills and suspect stretches count as missing. Records named together in
    `same_person` get one patient.
    """
    person = {str(name): str(names[0]) for names in same_person for name in names}
    segments, lacks = [], []
    for path in dict.fromkeys(record_paths(records)):
        try:
            chosen = _chosen(path, fs, lead, kinds)
        except (NoSuchLeadError, NothingToFillError) as lack:
            lacks.append(lack)
            continue
        name = path.stem if path.is_file() else path.name
        for recording, indices in chosen:
            leads = _usable(path, recording, start_s, seconds)
            for index in indices:
                unit = "mV" if recording.units[index] in VOLTS else recording.units[index]
                label = f"{name}:{recording.leads[index]}" if lead == "all" else name
                segments.append(
                    Segment(
                        label,
                        person.get(name, name),
                        np.roll(leads, -index, axis=1),
                        recording.fs,
                        unit,
                        start_s,
                        kinds=recording.kinds[index:] + recording.kinds[:index],
                        files=tuple(recording.source.files if recording.source else ()),
                    )
                )
    if not segments:
        raise lacks[0]
    return segments


def _usable(path: Path, recording: Recording, start_s: float, seconds: float | None) -> Array:
    size = len(recording.signal) if seconds is None else round(seconds * recording.fs)
    first = round(start_s * recording.fs)
    if first >= len(recording.signal):
        raise InputError(f"{path} is too short: it ends before {start_s:g} s")
    part = slice(first, first + size)
    unusable = recording.filled[part] | recording.suspect[part]
    factors = np.array([VOLTS.get(unit, VOLTS["mV"]) / VOLTS["mV"] for unit in recording.units])
    leads: Array = np.where(unusable, np.nan, recording.signal[part]) * factors
    return leads


def _chosen(
    path: Path, fs: float | None, lead: int | str, kinds: Sequence[str] | None
) -> list[tuple[Recording, list[int]]]:
    """The file's recordings, each with the leads that are to get gaps."""
    by_name = isinstance(lead, str) and lead != "all"
    wanted = [kinds] if isinstance(kinds, str) else kinds or []
    wanted = [kind.name for kind in kinds_named(wanted, len(wanted))]
    recordings = read_by_rate(path, fs=fs, all_leads=by_name or bool(wanted), among_others=True)
    places = [
        (recording, index)
        for recording in recordings
        for index, kind in enumerate(recording.kinds)
        if kind in wanted or not wanted
    ]
    names = ", ".join(name for recording in recordings for name in recording.leads)
    if by_name:
        places = [(r, n) for r, n in places if words(r.leads[n]) == words(str(lead))][:1]
    elif places and lead != "all":
        if lead not in range(len(places)):
            raise InputError(f"{path} has no lead {lead!r}; its leads are {names}")
        places = [places[int(lead)]]
    if not places:
        what = f"lead {lead!r}" if by_name else " or ".join(wanted)
        raise NoSuchLeadError(f"{path} has no {what}; its leads are {names}")
    return [(r, [n for each, n in places if each is r]) for r in dict(places)]

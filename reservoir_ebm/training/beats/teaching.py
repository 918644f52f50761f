"""Model labels for the databases that people did not label.

An earlier detector times each ECG from all its leads at once, and leaves out what it doubts. The
ECG beside a pulse wave then says when each pulse came, and whether it has its usual shape.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from reservoir_ebm.beats.detection import Reader, Reading, read
from reservoir_ebm.beats.detector import FS, STEP, Detector, State
from reservoir_ebm.beats.pooling import hearts, peaks_of
from reservoir_ebm.core.arrays import Array, Indices
from reservoir_ebm.core.running import average_at, running_median
from reservoir_ebm.core.spans import NO_SPANS, mask_of, nearest
from reservoir_ebm.signals.kinds import KINDS
from reservoir_ebm.training.beats import corpus, labels
from reservoir_ebm.training.beats.corpus import Source
from reservoir_ebm.training.beats.labels import Beats, Bits

DOUBTED, AROUND_S = (0.15, 0.8), 0.4  # masses of a peak, and how far its doubt reaches
LAGS_S, SAME_S = np.arange(-0.1, 0.9, 0.01), 0.07
SHAPE_S = np.arange(-0.2, 0.35, 0.02)
BENT, WHOLE = 0.75, 0.93  # a pulse's correlation with the usual one
IN_MOTION = ("butppg", "wrist")


def taught(sources: Sequence[Source], teacher: Detector) -> Iterator[Source]:
    """A record's ECG comes before its pulses."""
    ecg = sources[0]
    for source in sources:
        if not source.is_pulse:
            known = len(source.beats.times) or source.database == "cudb"
            yield (ecg := source if known else _timed(source, teacher))
            continue
        for counts, states in zip(source.counts, source.states, strict=True):
            lead = replace(source, counts=counts[None], states=states[None])
            if source.database == "butppg":
                yield _by_the_ecg(lead, source.beats, teacher)
            else:
                lead = _by_the_ecg(lead, ecg.beats, teacher)
                lead.states[:, ecg.states[0] & labels.UNTIMED > 0] = labels.UNKNOWN
                yield lead


def _readings(source: Source, teacher: Detector) -> list[Reading]:
    kind = KINDS["ppg" if source.is_pulse else "ecg"]
    readers = [
        Reader(lead.astype(np.float32), corpus.FS, kind, NO_SPANS, detector=teacher)
        for lead in source.counts
    ]
    return read(readers, *readers[0].extent)


def _steps(source: Source) -> Indices:
    """The step of a reading in which each sample lies."""
    return (np.arange(source.counts.shape[1]) * FS / corpus.FS / STEP).astype(np.int64)


def _timed(source: Source, teacher: Detector) -> Source:
    readings = _readings(source, teacher)
    evidence = next(hearts(readings, [KINDS["ecg"]] * len(readings)))
    (frames, masses), size = evidence.peaks, source.counts.shape[1]
    steps = _steps(source)
    doubted = frames[(masses > DOUBTED[0]) & (masses < DOUBTED[1]), None] / FS
    untimed = mask_of(
        np.rint((doubted + np.array([-AROUND_S, AROUND_S])) * corpus.FS).astype(int), size
    )
    untimed |= evidence.states[steps][:, [State.READABLE, State.NOISY, State.STILL]].sum(1) < 0.7
    readable = np.array([reading.states[steps, State.READABLE] > 0.5 for reading in readings])
    states = source.states & np.uint8(labels.ANY_STATE)
    states[readable & (states == labels.ANY_STATE)] = labels.READABLE
    states[:, untimed] |= labels.UNTIMED
    beats = Beats.of(frames[masses > 0.5] / FS, source.usual_class, source.usual_rhythm)
    return replace(source, states=states, beats=corpus.centred(beats, source.counts))


def _by_the_ecg(source: Source, beats: Beats, teacher: Detector) -> Source:
    """A pulse is at the teacher's peak nearest to its R peak's usual lag, or else at that lag."""
    if len(beats.times) < 4:
        return source
    (reading,) = _readings(source, teacher)
    chance = reading.chance
    at = np.rint((beats.times + LAGS_S[:, None]) * FS).astype(int)
    expected = beats.times + LAGS_S[chance.take(at, mode="clip").mean(1).argmax()]
    frames, masses = peaks_of(chance)
    found = nearest(np.r_[-np.inf, frames[masses > DOUBTED[0]] / FS], expected)
    times = np.where(np.abs(found - expected) < SAME_S, found, expected)
    shapes = _shapes(source, times)
    states, said = shapes[None], source.states & labels.ANY_STATE
    if source.database in IN_MOTION:  # drowned, unless people called it good or its shape is whole
        doubted = labels.DROWNED | labels.READABLE * (shapes == labels.READABLE)
        states = np.where(said == labels.READABLE, said, doubted)
    else:
        looks_whole = reading.states[_steps(source), State.READABLE] > 0.5  # the ECG may be wrong
        states = np.where(looks_whole & (states & labels.READABLE == 0), labels.UNKNOWN, states)
        states = np.where(said == labels.ANY_STATE, states, said | states & labels.UNTIMED)
    states = states.astype(np.uint8)
    states[:, : max(round(times[0] * corpus.FS) - corpus.FS // 4, 0)] |= labels.UNTIMED
    # A pulse shows that a beat was early, but not where it came from.
    ectopic = np.isin(beats.classes, [labels.EARLY, labels.VENTRICULAR])
    classes = np.where(ectopic, labels.EARLY | labels.VENTRICULAR, beats.classes).astype(np.uint8)
    return replace(source, states=states, beats=replace(beats, times=times, classes=classes))


def _shapes(source: Source, times: Array) -> Bits:
    """By sample: whether the pulses there have the lead's usual shape."""
    slopes = np.diff(average_at(source.counts[0], (times[:, None] + SHAPE_S) * corpus.FS, 5))
    slopes -= slopes.mean(1, keepdims=True)
    slopes /= np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-9
    usual = np.median(slopes, 0)
    likeness = running_median(slopes @ usual / (np.linalg.norm(usual) + 1e-9), 2)
    by_sample = np.interp(np.arange(source.counts.shape[1]) / corpus.FS, times, likeness)
    no_pulse = labels.DROWNED | labels.LEAD_OFF | labels.STILL
    choices = [labels.READABLE, no_pulse]
    shapes = np.select([by_sample > WHOLE, by_sample < BENT], choices, labels.ANY_STATE)
    return shapes.astype(np.uint8)

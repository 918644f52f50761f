"""The evidence of all the leads of one heart, as one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reservoir_ebm.beats.detection import Reading
from reservoir_ebm.beats.detector import BUMP, FS, STEP, State
from reservoir_ebm.core.arrays import Array, Array32, Indices, Mask, Spans
from reservoir_ebm.core.compiled import kernel
from reservoir_ebm.core.running import running_total
from reservoir_ebm.core.spans import lengths_of, mask_of, spans_of
from reservoir_ebm.signals.kind import Kind

# How much a lead counts in each `State`. A dead lead is still too, so silence counts for little.
TRUST = np.array([1, 0.1, 0.01, 0.001, 0.01, 0.3], np.float32)
TRUST_UNSEEN = 1e-4  # and where it was not seen
SHORTEST = 14  # frames between two beats
MASS = BUMP * np.sqrt(2 * np.pi)  # of the bump on a sure beat
MISSED = {False: 1.5, True: 8.0}  # beats that a dead ECG or pulse wave has not shown
ALIVE, ASYSTOLE = 0.65, 3000  # the chance from which a silence is a pause; its most frames
FAINT = 0.02  # the least height of a peak
LAG_FRAMES, LAG_PRIOR = 80, 0.002  # how far a pulse may be from its usual lag; the cost of a frame
SAME_HEART, LEAST_BEATS = 0.35, 3  # the mean chance in one lead at so many beats of the other


@dataclass(frozen=True)
class Evidence:
    """A beat shows in each of the `leads` so many `lags` frames after it does in the first.

    `measured` is by lead and frame, as is their `trust`: their weight in the rest, which is as
    in a `Reading` that begins at the recording's frame `first`.
    """

    leads: list[int]
    lags: Indices
    trust: Array32
    measured: Mask
    chance: Array32
    classes: Array32
    states: Array32
    is_pulse: bool
    first: int

    @cached_property
    def peaks(self) -> tuple[Array, Array]:
        return peaks_of(self.chance)

    @cached_property
    def seen(self) -> Mask:
        """(frames,): where some lead was measured, readable or not."""
        seen: Mask = np.logical_or.reduce(self.measured)
        return seen

    @cached_property
    def blind(self) -> Mask:
        """(frames,): where no lead could show a beat."""
        return ~self.seen | (self.drowned > 0.5)

    @cached_property
    def clear(self) -> Mask:
        """(frames,): where some lead is readable or still, so that it would show any beat."""
        chance = self.states[:, State.READABLE] + self.states[:, State.STILL]
        clear: Mask = self.seen & (chance > 0.5).repeat(STEP)
        return clear

    @property
    def fibrillating(self) -> Spans:
        return STEP * spans_of(self.states[:, State.FIBRILLATING] > 0.5)

    @cached_property
    def drowned(self) -> Array32:
        """(frames,): the chance that no lead could show a beat, though one was measured."""
        return (self.states[:, State.UNREADABLE] + self.states[:, State.LEAD_OFF]).repeat(STEP)


def hearts(
    readings: Sequence[Reading], kinds: Sequence[Kind], first: int = 0, leading: int | None = None
) -> Iterator[Evidence]:
    """Leads that contradict each other are pooled apart. The `leading` lead, or the best, leads."""
    readings = with_silence_judged(readings, kinds)
    trust = [
        trust_in(reading) * kind.precision for reading, kind in zip(readings, kinds, strict=True)
    ]
    left = sorted(range(len(kinds)), key=lambda lead: (lead != leading, -trust[lead].sum()))
    while left:
        best, lags = left[0], {left[0]: 0}
        times, masses = peaks_of(readings[best].chance) if left[1:] else (np.empty(0),) * 2
        beats = np.rint(times[masses > 0.5]).astype(np.int64)
        beats = beats[trust[best][beats] > kinds[best].precision / 2]
        for lead in left[1:]:
            lag, agreement = _lag(beats, readings[lead], kinds[lead], kinds[best])
            if agreement > SAME_HEART:
                lags[lead] = lag
        left = [lead for lead in left if lead not in lags]
        yield _pooled(lags, readings, trust, kinds[best].is_pulse, first)


def with_silence_judged(readings: Sequence[Reading], kinds: Sequence[Kind]) -> list[Reading]:
    """Each silence is as a whole a dead lead's, or a pause in which no beat may be inferred.

    It is dead if the detector says so, if an ECG showed beats meanwhile, or if it lasts too long.
    """
    judged = list(readings)
    for lead, reading in enumerate(readings):
        lifeless = reading.states[:, [State.STILL, State.LEAD_OFF]]
        if not len(silences := spans_of(lifeless.sum(1) > 0.5)):
            continue
        still, off = np.diff(running_total(lifeless.T)[:, silences])[..., 0]
        dead = (still < ALIVE * (still + off)) | (STEP * lengths_of(silences) > ASYSTOLE)
        for other, kind in zip(readings, kinds, strict=True):
            shown = other.chance * other.seen * other.states[:, State.READABLE].repeat(STEP)
            beats = np.diff(running_total(shown)[STEP * silences])[:, 0] / MASS
            dead |= (beats > MISSED[kinds[lead].is_pulse]) & (not kind.is_pulse)
        states, pauses = reading.states.copy(), mask_of(silences[~dead], len(lifeless))
        states[mask_of(silences[dead], len(lifeless))] = np.eye(len(State))[State.LEAD_OFF]
        states[pauses] = np.eye(len(State))[State.STILL]
        judged[lead] = reading._replace(states=states, chance=reading.chance * ~pauses.repeat(STEP))
    return judged


def trust_in(reading: Reading) -> Array32:
    """(frames,): from 0 to 1."""
    trust: Array32 = (reading.states @ TRUST).repeat(STEP) * reading.seen + np.float32(TRUST_UNSEEN)
    return trust


def peaks_of(chance: Array32) -> tuple[Array, Array]:
    """The centroid of each peak, and its mass, which is the chance that a beat lies there."""
    found = np.empty((2, len(chance) // (SHORTEST // 2) + 1))
    times, masses = found[:, : _peaks(chance, found)]
    return times, masses / MASS


def _lag(beats: Indices, reading: Reading, kind: Kind, reference: Kind) -> tuple[int, float]:
    """The lag at which a lead best shows another's beats, and its mean chance of a beat there."""
    reach = LAG_FRAMES * (kind.is_pulse or reference.is_pulse)
    usual = round((kind.delay_s - reference.delay_s) * FS)
    lags = np.arange(-reach, reach + 1)
    at = (beats[:, None] + usual + lags).clip(0, len(reading.chance) - 1)
    clear = reading.seen[at] & (reading.states[at // STEP, State.READABLE] > 0.5)
    if clear[:, reach].sum() < LEAST_BEATS:
        return usual, 1.0
    agreement = (reading.chance[at] * clear).sum(0) / (clear.sum(0) + 1e-6)
    best = (agreement * (1 - LAG_PRIOR * np.abs(lags))).argmax()
    return usual + int(lags[best]), float(agreement[best])


def _pooled(
    lags: dict[int, int],
    readings: Sequence[Reading],
    trust: Sequence[Array32],
    is_pulse: bool,
    first: int,
) -> Evidence:
    def advanced(by_lead: Sequence[np.ndarray], rate: int = 1) -> np.ndarray:
        return np.array([_moved(by_lead[lead], round(lag / rate)) for lead, lag in lags.items()])

    chances, seen, classes, states, _ = zip(*readings, strict=True)
    weights = advanced(trust)
    shares = weights / weights.sum(0)
    by_step = shares[:, STEP // 2 :: STEP, None]
    return Evidence(
        list(lags),
        np.array(list(lags.values())),
        weights,
        advanced(seen),
        (shares * advanced(chances)).sum(0),
        (by_step * advanced(classes, STEP)).sum(0),
        (by_step * advanced(states, STEP)).sum(0),
        is_pulse,
        first,
    )


def _moved(values: np.ndarray, lag: int) -> np.ndarray:
    """So much earlier, with zeros in place of what lies beyond the end."""
    if not lag:
        return values
    places = np.arange(len(values)) + lag
    moved = values.take(places, 0, mode="clip")
    moved[(places < 0) | (places >= len(values))] = 0
    return moved


@kernel
def _peaks(chance: Array32, found: Array) -> int:
    count, size = 0, len(chance)
    for at in range(size):
        is_peak = chance[at] > FAINT
        for near in range(max(at - SHORTEST + 1, 0), min(at + SHORTEST, size) * is_peak):
            is_peak &= chance[near] < chance[at] or (chance[near] == chance[at] and near >= at)
        mass = moment = 0.0
        for near in range(max(at - SHORTEST // 2, 0), min(at + SHORTEST // 2 + 1, size) * is_peak):
            mass, moment = mass + chance[near], moment + near * np.float64(chance[near])
        if is_peak:
            found[0, count], found[1, count], count = moment / mass, mass, count + 1
    return count

"""What one lead says about when the heart beat, and where it can be believed.

A lead is a witness where it is measured, its beats recur, and what lies between them looks like
its own quiet. A dead lead shows no beat, and must not pass for proof that none came.
"""

from dataclasses import dataclass

import numpy as np

from reservoir_ebm.core.arrays import Array, Array32, Indices, Mask
from reservoir_ebm.core.compiled import kernel
from reservoir_ebm.core.running import median, quantile, running_median
from reservoir_ebm.core.spans import mask_of, spans_of
from reservoir_ebm.signals import envelopes
from reservoir_ebm.signals.kind import Beats

EDGE_S = 0.03  # a beat this far inside a gap shows outside it too
SHAPE_S, SHAPE_FS = 0.12, 120.0  # on each side of a beat, and the rate at which it is compared
NEIGHBOURS = 10  # beats on each side, which say what is usual
RELATIVES = 30  # and among which a beat must have its like
RUN = 2  # on each side: a lead is judged on runs of beats, so that one odd beat is still a beat
UNLIKE, ALIKE = 5.0, (0.8, 0.94)  # beats may differ this many times the usual, within these limits
CONTRAST, FULL_CONTRAST = 2.0, 100.0  # of a beat's envelope over the lowest beside it
PAUSE = 1.5  # times the usual interval, from which a silence must show that the lead is alive
STIR, ROUGHNESS = (0.4, 5.0), (0.7, 1.5)  # in each moment of a true pause, over the usual quiet's
MOMENT_S, QUIET_SHARE = 0.25, 0.1
TWO_SIDED = 0.15  # the lesser of a beat's slopes up and down, over the greater; a step has none
FAINT = 0.6  # a beat this low is odd too
RESTLESS, CALM = 5.0, 0.1  # beside an odd beat, the envelope falls below this many floors, or this
COMPENSATED = 2.0  # usual intervals: a longer silence after an odd wave is an amplifier's
UNDISTURBED = 1.3  # usual intervals: an odd wave between two beats this close is no beat


@dataclass(frozen=True)
class Witness:
    """`envelope` is 1 at a usual beat, and `quality` is its weight among the leads.

    `likeness` says how like each of the `beats` is to its most like neighbour, up to 1.
    """

    envelope: Array32
    trusted: Mask
    beats: Array
    likeness: Array
    quality: float

    @classmethod
    def of(
        cls, values: Array32, known: Mask, envelope: Array32, shape: Beats, fs: float
    ) -> "Witness":
        """`known` samples are measured, or as good as; the others hold a guess."""
        holes = spans_of(~known)
        inward = np.where((holes > 0) & (holes < len(known)), [1, -1], 0) * round(EDGE_S * fs)
        seen = ~mask_of(holes + inward, len(known))
        beats = envelopes.peaks(envelope, fs)
        beats = beats[seen[samples_of(beats)]]
        if len(beats) < 2:
            return cls(envelope, np.zeros_like(seen), beats[:0], beats[:0], 0.0)
        at, half = samples_of(beats), round(SHAPE_S * fs)
        around = np.arange(-half, half + 1, max(1, round(fs / SHAPE_FS)))
        waves = shape.slope(values, fs).take(at[:, None] + around, mode="clip")
        likeness, up, down = np.zeros(len(waves)), waves.max(1), -waves.min(1)
        _compare(waves, likeness)
        edges = np.concatenate([[0], at, [len(values)]])
        floors = np.minimum.reduceat(np.where(known, envelope, np.inf), edges[:-1])
        floors, intervals = floors.clip(1 / FULL_CONTRAST, 1), edges[1:] - edges[:-1]
        contrast, between = (
            envelope[at] / np.minimum(floors[:-1], floors[1:]),
            np.array([intervals, floors]),
        )
        between[0, 0] = between[0, -1] = np.nan
        usual, usual_floor = running_median(between.T, NEIGHBOURS).T

        alike = min(max(1 - UNLIKE * (1 - median(likeness)), ALIKE[0]), ALIKE[1])
        real = (running_median(np.array([likeness, contrast]).T, RUN) >= [alike, CONTRAST]).all(1)
        real &= shape.rising | (np.minimum(up, down) > TWO_SIDED * np.maximum(up, down))
        odd = (likeness < alike) | (envelope[at] < FAINT)
        disturbs = intervals[:-1] + intervals[1:] > UNDISTURBED * usual[1:]
        calm = np.maximum(floors[:-1], floors[1:]) < np.maximum(RESTLESS * usual_floor[1:], CALM)
        real &= ~odd | (disturbs & calm)
        alive = np.ones(len(intervals), bool)
        alive[1:] = real & ~((likeness < ALIKE[0]) & (intervals[1:] > COMPENSATED * usual[1:]))
        alive[:-1] &= real
        # A beat can fail to raise a pulse, so only an ECG's silence may be a pause.
        silent = intervals > PAUSE * usual
        ordinary = (alive & ~silent).repeat(intervals) & known
        for index in np.flatnonzero(alive & silent).tolist():
            own = np.arange(edges[index] + round(envelopes.T_WAVE_S * fs), edges[index + 1] - half)
            near = np.arange(*edges.take([index - NEIGHBOURS, index + NEIGHBOURS + 1], mode="clip"))
            alive[index] = not shape.rising and _is_a_pause(
                values, envelope, own[known[own]], near[ordinary[near]], fs
            )
        trusted = np.repeat(alive, intervals) | mask_of(at[real, None] + [-half, half], len(known))
        quality = shape.precision * float(median(contrast[real])) if real.any() else 0.0
        return cls(envelope, trusted & seen, beats[real], likeness[real], quality)


def samples_of(beats: Array) -> Indices:
    return beats.round().astype(np.int64)


def _is_a_pause(values: Array32, envelope: Array32, own: Indices, near: Indices, fs: float) -> bool:
    """Whether a silence is as still and as rough as the quiet between the beats `near` it."""
    moment = round(MOMENT_S * fs)
    if len(own) < moment or not len(near):
        return True

    def texture(at: Indices) -> Array:
        before, after = (values.take(at + by, mode="clip") for by in (-1, 1))
        roughness = np.abs(before - 2 * values[at] + after).mean(-1)
        return np.stack([median(envelope[at]), roughness], -1) + 1e-4

    quiet = near[envelope[near] <= quantile(envelope[near], QUIET_SHARE)]
    ratios = texture(own[: len(own) // moment * moment].reshape(-1, moment)) / texture(quiet)
    stir, roughness = ratios.T
    natural = STIR[0] <= stir.min() and median(stir) <= STIR[1]
    return bool(natural and ROUGHNESS[0] <= roughness.min() and roughness.max() <= ROUGHNESS[1])


@kernel
def _compare(waves: Array32, likeness: Array) -> None:
    """How like each wave is, in shape and in size, to the most like it nearby."""
    for beat in range(len(waves)):
        for other in range(beat + 1, min(beat + RELATIVES + 1, len(waves))):
            shared = energy = np.float32(1e-12)
            for place in range(waves.shape[1]):
                own, theirs = waves[beat, place], waves[other, place]
                shared, energy = shared + own * theirs, energy + own * own + theirs * theirs
            likeness[beat] = max(likeness[beat], 2 * shared / energy)
            likeness[other] = max(likeness[other], 2 * shared / energy)

"""From the state of each moment of each lead to spans of damage. In doubt, nothing is flagged."""

from collections.abc import Sequence

import numpy as np

from reservoir_ebm.beats.detection import Reader, read
from reservoir_ebm.beats.detector import STEP, State
from reservoir_ebm.beats.pooling import ASYSTOLE, with_silence_judged
from reservoir_ebm.core.arrays import Array, Mask, Signal, Spans
from reservoir_ebm.core.running import running_total
from reservoir_ebm.core.spans import as_spans, chunks, lengths_of, spans_of, union, without

Found = tuple[int, int, str]  # start, stop and cause

SURE, POSSIBLE = 0.85, 0.45  # a span is sure somewhere, and reaches as far as damage is possible
SHORTEST, BRIDGED, SPILL = 5, 10, 1  # steps: of a span, between two that are one, and added to it
FRAMES_AT_ONCE = 120_000


def find_damage(
    readers: Sequence[Reader], suspects: Sequence[Sequence[Found]]
) -> list[list[Found]]:
    """For each lead, in order and with no overlap. `suspects` are flat, clipped or marked."""
    last, kinds = readers[0].extent[1], [reader.kind for reader in readers]
    chances = np.empty((len(readers), 2, last // STEP), np.float16)
    for frames in chunks(last, size=FRAMES_AT_ONCE):
        first = max(frames.start - ASYSTOLE, 0)
        readings = read(readers, first, min(frames.stop + ASYSTOLE, last))
        steps = slice(frames.start // STEP, frames.stop // STEP)
        for lead, reading in enumerate(with_silence_judged(readings, kinds)):
            states = reading.states.T * reading.seen[STEP // 2 :: STEP]
            states = states[:, steps.start - first // STEP : steps.stop - first // STEP]
            drowned = states[State.NOISY] + states[State.UNREADABLE]
            chances[lead, :, steps] = drowned, states[State.LEAD_OFF]
    return [
        sorted(_with_suspects(_spans(drowned + off), off - drowned, known, reader))
        for reader, (drowned, off), known in zip(readers, chances, suspects, strict=True)
    ]


def _spans(chance: Signal) -> Spans:
    """In steps."""
    spans = spans_of(chance > POSSIBLE)
    spans = spans[(lengths_of(spans) >= SHORTEST) & (_means(chance > SURE, spans) > 0)]
    outward = np.array([-1, 1])
    bridged: Spans = union(spans + outward * (BRIDGED // 2)) + outward * (SPILL - BRIDGED // 2)
    return bridged


def _with_suspects(
    steps: Spans, heartless: Signal, suspects: Sequence[Found], reader: Reader
) -> list[Found]:
    """A burst takes in the clipped peaks that it causes. Other suspects keep their own cause."""
    size, step = len(reader.signal), STEP * reader.frame
    spans = without(np.rint(steps * step).astype(np.int64).clip(0, size), reader.unseen)
    spans = spans[lengths_of(spans) > (2 * SPILL + 0.5) * step]
    known = as_spans(suspect[:2] for suspect in suspects)
    around = np.vstack([spans, [[size, size]]])[spans[:, 1].searchsorted(known[:, 1])]
    apart = known[:, 0] < around[:, 0]
    spans = without(spans, known[apart])
    is_off = _means(heartless, np.rint(spans / step).astype(np.int64).clip(0, len(heartless))) > 0
    causes = np.where(is_off, "lead_off", "artefact").tolist()
    own = [
        (start, stop, cause) for (start, stop), cause in zip(spans.tolist(), causes, strict=True)
    ]
    return own + [suspect for suspect, kept in zip(suspects, apart, strict=True) if kept]


def _means(values: Signal | Mask, spans: Spans) -> Array:
    totals = running_total(values.astype(np.float64))[spans]
    means: Array = (totals[:, 1] - totals[:, 0]) / np.maximum(lengths_of(spans), 1)
    return means

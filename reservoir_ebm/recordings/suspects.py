"""Flat and clipped stretches: present in the file, but not to be believed or painted over."""

import numpy as np

from reservoir_ebm.core.arrays import Spans
from reservoir_ebm.core.spans import CHUNK, chunks, find_spans
from reservoir_ebm.recordings.contents import FILL_STATUSES, AdcScale, Channel, Mark
from reservoir_ebm.recordings.limits import extremes, nan_spans

FLAT_S = 0.35  # intact, coarsely quantised ECG holds one value for up to 0.26 s
RAIL_S = 0.06  # a natural peak holds the lead's extreme value for up to 0.02 s
PILE_UP = 4  # times as many samples on a rail as on the level next to it
APART = 0.5  # of the lead's range
AT_RAIL, NEAR_RAIL = 0.1, 0.25  # shares of the way from the rail to the lead's median


def mark_suspects(channel: Channel, fs: float, *, invalid_at_rail: bool) -> None:
    """Add a mark for each flat or clipped stretch of `channel` that has none.

    `invalid_at_rail` is for WFDB, whose code for a missing sample is also an ADC's lowest.
    """
    for stretch, scale in channel.stretches():
        shifted = [Mark(h.start, h.stop, m.status) for m, h, _ in channel.marks_in(stretch)]
        part = Channel("", "", channel.values[stretch], marks=shifted)
        found = [("clipped", spans) for spans in _on_rails(part, scale, fs)]
        found.append(("flat", _flat(part, fs)))
        if invalid_at_rail and scale:
            found.append(("clipped", _invalid_at_rail(part, scale)))
        for cause, spans in found:
            fresh = [(a, b) for a, b in spans.tolist() if not part.marks_in(slice(a, b))]
            part.add_marks([Mark(start, stop, cause) for start, stop in fresh])
            channel.add_marks([Mark(stretch.start + a, stretch.start + b, cause) for a, b in fresh])


def _flat(part: Channel, fs: float) -> Spans:
    def same_as_next(chunk: slice) -> np.ndarray:
        values = part.measured(slice(chunk.start, chunk.stop + 1))
        return values[1:] == values[:-1]

    runs = find_spans(same_as_next, len(part.values) - 1, max(2, round(FLAT_S * fs) - 1))
    runs[:, 1] += 1
    return runs


def _on_rails(part: Channel, scale: AdcScale | None, fs: float) -> list[Spans]:
    size = len(part.values)
    ends = np.array([extremes(part.measured(chunk)) for chunk in chunks(size)])
    low, high = extremes(ends.ravel())
    if not low < high:
        return []
    found = []
    for level in (low, high):
        runs = find_spans(lambda chunk, level=level: part.measured(chunk) == level, size, 2)  # type: ignore[misc]
        lengths = runs[:, 1] - runs[:, 0]
        if not len(runs):
            continue
        stated = (
            scale is not None and not scale.low + 1 < scale.digital(np.array(level)) < scale.high
        )
        held = lengths.max() >= RAIL_S * fs
        if stated or held:
            found.append(runs)
            continue
        distance, ratio = _next_level(part, level)
        # A natural peak ends a thinning tail. A rail holds far more than the next level, and a
        # code for "no signal", such as -32768, stands far from all others.
        if (ratio >= PILE_UP and np.sum(lengths >= 3) >= 3) or distance > APART * (high - low):
            found.append(runs)
    return found


def _next_level(part: Channel, level: float) -> tuple[float, float]:
    """How far away the nearest other value is, and how many times as often `level` occurs."""
    nearest, count, on_level = np.inf, 0, 0
    for chunk in chunks(len(part.values)):
        distance = np.abs(part.measured(chunk) - level)
        on_level += int(np.sum(distance == 0))
        least = np.min(distance, where=distance > 0, initial=np.inf)
        if least <= nearest:
            count = np.sum(distance == least) + (count if least == nearest else 0)
            nearest = least
    return float(nearest), on_level / count


def _invalid_at_rail(part: Channel, scale: AdcScale) -> Spans:
    runs = nan_spans(part.values)
    spread = part.values[:: len(part.values) // CHUNK + 1]
    if not len(runs) or np.isnan(spread).all():
        return runs[:0]
    middle = scale.digital(np.array(np.nanmedian(spread)))

    def codes(at: np.ndarray) -> np.ndarray:
        inside = (at >= 0) & (at < len(part.values))
        return np.where(inside, scale.digital(part.values[at * inside]), np.nan)

    clipped = np.zeros(len(runs), dtype=bool)
    for edge, outwards in ((runs[:, 0] - 1, -1), (runs[:, 1], 1)):
        measured = [
            not any(mark.status in FILL_STATUSES for mark, _, _ in part.marks_in(slice(at, at + 1)))
            for at in edge.tolist()
        ]
        for rail in {scale.low, scale.high} - {float(middle)}:
            last, before = ((codes(at) - rail) / (middle - rail) for at in (edge, edge + outwards))
            heading_for_it = (last <= NEAR_RAIL) & (last <= 2 * (before - last))
            clipped |= ((np.abs(last) <= AT_RAIL) | (heading_for_it & (last >= 0))) & measured
    return runs[clipped]

"""Flat and clipped stretches: present in the file, but not to be believed or painted over."""

import numpy as np

from reservoir_ebm.core.arrays import Array, Indices, Mask, Signal, Spans
from reservoir_ebm.core.spans import CHUNK, NO_SPANS, chunks, find_spans, lengths_of, spans_of
from reservoir_ebm.recordings.contents import AdcScale, Channel, Mark
from reservoir_ebm.recordings.limits import extremes, nan_spans
from reservoir_ebm.signals.kinds import DEFAULT, KINDS

HELD_S, HELD_SAMPLES = 0.04, 8  # the least that is flat in a lead that otherwise always moves
NEARBY_S = 1.0  # on each side of a held value, where the lead shows how long it rests by nature
LONGER = 4  # times as long as those rests
NTH_LONGEST = 4  # the rest that counts, so that other dropouts nearby do not pass for rests
ABRUPT = 3.5  # least steps: a resting lead leaves its value by one or two, a dropout by more
VISIBLE = 0.01  # of the range nearby: the same, where the steps are very fine
RAIL_S = 0.06  # a natural peak holds the lead's extreme value for up to 0.02 s
LEVELS = 24  # distinct values that are looked at, from each end of the lead's range
SKIMMED = 1 << 14  # samples, which show where those begin
STRAYS = 4  # of those, how many may be codes for "no signal", or wild samples
PILE_UP = 2.5  # times as many samples on a rail as on the levels next to it, chance aside
MIN_PILE, MIN_VISITS = 6, 3  # samples on a rail, and separate times that the lead reaches it
APART = 0.25  # of the lead's range: the signal does not run into a level this far from all others
RIPPLE = 0.003  # of the lead's range
AT_RAIL, NEAR_RAIL = 0.1, 0.25  # shares of the way from the rail to the lead's median


def mark_suspects(channel: Channel, fs: float, *, invalid_at_rail: bool = False) -> None:
    """Add a mark for each flat or clipped stretch of `channel` that has none.

    `invalid_at_rail` is for WFDB, whose code for a missing sample is also an ADC's lowest.
    """
    kind = KINDS[channel.kind or DEFAULT.name]
    rest, fs = round(kind.rest_s * fs), fs * kind.slowness
    whole: list[tuple[slice, AdcScale | None]] = [(slice(0, len(channel.values)), None)]
    for stretch, scale in channel.stretches() or whole:
        values = channel.measured(stretch)
        found = [*_at_the_ends(values, scale, fs), ("flat", _flat(values, fs, rest))]
        if invalid_at_rail and scale:
            found.append(("clipped", _invalid_at_rail(values, scale)))
        for cause, spans in found:
            marks = [Mark(a, b, cause) for a, b in (stretch.start + spans).tolist()]
            channel.add_marks(mark for mark in marks if not channel.marks_in(slice(*mark[:2])))


def _flat(values: Signal, fs: float, rest: int) -> Spans:
    """One value, held for `rest` samples or for far longer than the lead holds any nearby."""

    def same_as_next(chunk: slice) -> Mask:
        same: Mask = values[1:][chunk] == values[:-1][chunk]
        return same

    def longest_rest(start: int, stop: int) -> int:
        rests = np.diff(spans_of(same_as_next(slice(max(start - nearby, 0), stop + nearby))))
        return 1 + int(np.sort(np.append(rests, [0] * NTH_LONGEST))[-NTH_LONGEST])

    nearby, shortest = round(NEARBY_S * fs), max(HELD_SAMPLES, round(HELD_S * fs))
    runs = find_spans(same_as_next, len(values) - 1, shortest - 1) + np.array([0, 1])
    lengths = lengths_of(runs)
    flat = lengths >= rest
    for n in np.flatnonzero(~flat & ~_among_many(runs, nearby)):
        flat[n] = lengths[n] >= LONGER * longest_rest(*runs[n]) and _is_abrupt(values, runs[n], fs)
    kept: Spans = runs[flat]
    return kept


def _is_abrupt(values: Signal, run: Indices, fs: float) -> bool:
    """True if the lead jumps to a held value or from it."""
    first = max(run[0] - round(NEARBY_S * fs), 0)
    nearby = values[first : run[1] + round(NEARBY_S * fs)]
    steps, (low, high) = np.abs(np.diff(nearby)), extremes(nearby)
    least = max(ABRUPT * np.min(steps, where=steps > 0, initial=np.inf), VISIBLE * (high - low))
    return bool(np.any(steps.take(run - first - 1, mode="clip") > least))


def _among_many(runs: Spans, nearby: int) -> Mask:
    """The short runs that `_flat` need not look at: enough others nearby are nearly as long."""
    padded = np.pad(
        runs.astype(float), ((NTH_LONGEST, NTH_LONGEST), (0, 0)), constant_values=np.nan
    )
    peers = np.zeros(len(runs), dtype=int)
    for shift in range(2 * NTH_LONGEST + 1):
        starts, stops = padded[shift : shift + len(runs)].T
        near = (starts >= runs[:, 0] - nearby) & (stops <= runs[:, 1] + nearby)
        peers += near & (LONGER * (stops - starts) > runs[:, 1] - runs[:, 0])
    return peers >= NTH_LONGEST


def _at_the_ends(values: Signal, scale: AdcScale | None, fs: float) -> list[tuple[str, Spans]]:
    """The samples on a rail, which are `clipped`, and those on a code for "no signal".

    A code such as -9999 is `flat`: unlike a rail, it says nothing of where the signal was.
    """

    ends = [_outermost(values, side) for side in (-1, 1)]
    if len(ends[0][0]) < 2:
        return []
    strays = STRAYS if len(ends[0][0]) == LEVELS else 0  # a square wave has no levels to spare
    found = []
    for (levels, counts), (opposite, _) in (ends, ends[::-1]):
        steps, within = np.abs(np.diff(levels)), np.abs(levels[1:] - opposite[strays])
        codes = max(np.flatnonzero((steps > within)[:strays]) + 1, default=0)
        for level in levels[:codes]:  # the lead jumps to a code, and climbs to a tall wave
            runs = _runs_on(values, level)
            beside = values.take(runs + np.array([-1, 0]), mode="clip")
            climbs = ((beside - levels[codes]) / (level - levels[codes]) > 0) & (beside != level)
            found.append(("flat", runs[~climbs.any(axis=1)]))
        # A wild sample or two may lie beyond the rail.
        for n in range(codes, min(codes + max(strays, 1), len(steps))):
            if counts[n] < 2 or PILE_UP * counts[codes:n].sum() > counts[n]:
                continue
            if len(runs := _on_rail(values, levels[n], counts[n:], scale, fs)):
                apart = strays and steps[n] > APART * within[n]
                found.append(("flat" if apart else "clipped", _across_ripple(values, runs)))
                break
    return found


def _across_ripple(values: Signal, runs: Spans) -> Spans:
    """A rail that was resampled is left on every other sample, by next to nothing."""
    low, high = extremes(values)
    off = np.abs(values[runs[:-1, 1]] - values[runs[0, 0]])
    joined = (runs[1:, 0] - runs[:-1, 1] == 1) & (off < RIPPLE * (high - low))
    if 2 * joined.sum() <= len(runs):
        return runs
    merged: Spans = np.c_[runs[np.r_[True, ~joined], 0], runs[np.r_[~joined, True], 1]]
    return merged


def _outermost(values: Signal, side: int) -> tuple[Array, Indices]:
    """The `LEVELS` highest values, or lowest for a `side` of -1, and how often each occurs."""
    few = np.unique(side * values[:: len(values) // SKIMMED + 1])
    few = few[np.isfinite(few)]
    bound = side * few[-LEVELS] if len(few) >= LEVELS else -side * np.inf  # none is further in
    levels, counts = np.empty(0), np.empty(0, np.int64)
    for part in (values[chunk] for chunk in chunks(len(values))):
        outer = part[part >= bound if side > 0 else part <= bound]
        new, times = np.unique(-side * outer[np.isfinite(outer)], return_counts=True)
        levels, at = np.unique(np.append(levels, new[:LEVELS]), return_inverse=True)
        counts = np.bincount(at, np.append(counts, times[:LEVELS]))[:LEVELS].astype(np.int64)
        levels = levels[:LEVELS]
    return -side * levels, counts


def _runs_on(values: Signal, level: float) -> Spans:
    return find_spans(lambda chunk: values[chunk] == level, len(values))


def _on_rail(
    values: Signal, level: float, counts: Indices, scale: AdcScale | None, fs: float
) -> Spans:
    """The runs on a level, if it is a rail. `counts` are of it, and of each level inwards."""
    stated = scale is not None and not scale.low + 1 < scale.digital(np.array(level)) < scale.high
    # Natural peaks end a thinning tail. A rail holds all that the tail beyond it would have.
    usual = counts[1:4].mean()
    piled = counts[0] >= max(MIN_PILE, PILE_UP * usual + 2 * usual**0.5)
    if not (stated or piled or counts[0] >= RAIL_S * fs):
        return NO_SPANS
    lengths = lengths_of(runs := _runs_on(values, level))
    held = lengths.max() >= RAIL_S * fs and _is_abrupt(values, runs[lengths.argmax()], fs)
    is_rail = (stated and lengths.max() > 1) or held or (piled and len(runs) >= MIN_VISITS)
    return runs if is_rail else NO_SPANS


def _invalid_at_rail(values: Signal, scale: AdcScale) -> Spans:
    runs = nan_spans(values)
    spread = values[:: len(values) // CHUNK + 1]
    if not len(runs) or np.isnan(spread).all():
        return runs[:0]
    middle = scale.digital(np.array(np.nanmedian(spread)))

    def codes(at: np.ndarray) -> np.ndarray:
        inside = (at >= 0) & (at < len(values))
        return np.where(inside, scale.digital(values[at * inside]), np.nan)

    clipped = np.zeros(len(runs), dtype=bool)
    for edge, outwards in ((runs[:, 0] - 1, -1), (runs[:, 1], 1)):
        for rail in {scale.low, scale.high} - {float(middle)}:
            last, before = ((codes(at) - rail) / (middle - rail) for at in (edge, edge + outwards))
            heading_for_it = (last <= NEAR_RAIL) & (last <= 2 * (before - last))
            clipped |= (np.abs(last) <= AT_RAIL) | (heading_for_it & (last >= 0))
    return runs[clipped]

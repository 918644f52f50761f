"""From what each moment of each lead holds to spans of damage. In doubt, nothing is flagged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reservoir_ebm.core.arrays import Array, Array32, Mask, Signal, Spans
from reservoir_ebm.core.running import box_sums
from reservoir_ebm.core.spans import as_spans, find_spans, mask_of, spans_of, union, without
from reservoir_ebm.damage.cues import FRAME_S
from reservoir_ebm.damage.network import Content, Reading, read_lead
from reservoir_ebm.signals.ecg.kind import ECG
from reservoir_ebm.signals.kind import Kind

Found = tuple[int, int, str]  # start, stop and cause

SURE, POSSIBLE = 0.85, 0.4  # a span is sure somewhere, and reaches as far as damage is possible
SHORTEST, BRIDGED, SPILL = 4, 8, 1  # frames: of a span, between two that are one, and added to it
ARREST_S = 6.0  # no damage is found within such a window, where the heart fibrillates for
ARREST_SHARE = 0.3  # this much of it
DAMAGED = [Content.LEAD_OFF, Content.ARTEFACT]
QUIET, WHOLE_BEAT = 0.15, 0.4  # swings, in beat heights
NEAR_BEAT, BESIDE = 7, 100  # frames
ROUGHER = 3.0  # than the lead beside it, which no pause is
SILENT_S, PULSELESS_S = 2.0, 8.0  # a quiet ECG or pulse is off after this, if an ECG shows beats,
ASYSTOLE_S = 30.0  # and in any case if it lasts this long
PEAK_S = 0.3  # a shorter time on a rail is the top of a wave, and the network sees it


@dataclass(frozen=True, order=True)
class Damage:
    """Samples `start` up to but not including `stop` of one lead are there, but are no use.

    The `cause` is `flat`, `clipped`, `lead_off` (it varies but holds no heart), `artefact` (a heart
    drowned in something else), or `marked` (by the user).
    """

    lead: int
    start: int
    stop: int
    cause: str


class Channel(NamedTuple):
    """`suspects` are flat, clipped or marked in its file. `ignored` samples are not measured."""

    signal: Signal
    kind: Kind
    suspects: Sequence[Found]
    ignored: Spans


def find_damage(channels: Sequence[Channel], fs: float) -> list[list[Found]]:
    """For each lead, in order and with no overlap. The channels are of one heart, at one rate."""
    unseen = [_unseen(channel, fs) for channel in channels]
    readings = {
        lead: read_lead(channel.signal, fs, channel.kind.beats.rising, unseen[lead])
        for lead, channel in enumerate(channels)
        if channel.kind.beats
    }
    found = [list(channel.suspects) for channel in channels]
    if not readings:
        return found
    arrest = _arrest([each.contents for each in readings.values()])
    electric = [each for lead, each in readings.items() if channels[lead].kind is ECG]
    beating = _beating(electric, len(arrest))
    for lead, reading in readings.items():
        off = _silenced(reading, beating, SILENT_S if channels[lead].kind is ECG else PULSELESS_S)
        spans = _spans(np.maximum(reading.contents[:, DAMAGED].sum(1), off) * ~arrest)
        found[lead] = sorted(
            _with_suspects(spans, reading.contents, channels[lead], unseen[lead], fs)
        )
    return found


def _unseen(channel: Channel, fs: float) -> Spans:
    held = (s[:2] for s in channel.suspects if s[2] != "clipped" or s[1] - s[0] >= PEAK_S * fs)
    missing = find_spans(lambda part: np.isnan(channel.signal[part]), len(channel.signal))
    clipped = as_spans(each[:2] for each in channel.suspects)
    return union(as_spans(held), channel.ignored, without(missing, clipped))


def _arrest(contents: Sequence[Array32]) -> Mask:
    """The frames in or near which the leads that show a heart show it fibrillating."""
    total = np.sum(contents, 0)
    sick = total[:, Content.FIBRILLATING] > np.maximum(total[:, Content.BEATING], 0.5)
    half = round(ARREST_S / FRAME_S / 2)
    return sick | (box_sums(sick.astype(np.float32), half, half) > ARREST_SHARE * 2 * half)


def _beating(readings: Sequence[Reading], size: int) -> Mask:
    """The frames near which one of these leads shows a whole beat."""
    beats = np.zeros(size, np.float32)
    for contents, swings, _ in readings:
        beats += (contents[:, Content.BEATING] > SURE) & (swings > WHOLE_BEAT)
    return box_sums(beats, NEAR_BEAT, NEAR_BEAT) > 0.5


def _silenced(reading: Reading, beating: Mask, shortest_s: float) -> Mask:
    """The beatless frames that are no pause.

    No heart stops for so long, or it beat meanwhile, or they hum and hiss as the lead does not.
    """
    size, contents = len(beating), reading.contents
    lifeless = contents[:, DAMAGED].sum(1) + contents[:, Content.STILL] > 0.5
    long, quiet = spans_of(lifeless), spans_of(lifeless & (reading.swings < QUIET))
    rough = _spans_of_hiss(reading)
    long = long[np.diff(long)[:, 0] >= min(ASYSTOLE_S / FRAME_S, 0.9 * size)]
    quiet = quiet[np.diff(quiet)[:, 0] >= shortest_s / FRAME_S]
    return mask_of(np.vstack([long, rough, quiet[_means(1.0 * beating, quiet) > 0.8]]), size)


def _spans_of_hiss(reading: Reading) -> Spans:
    contents, _, roughness = reading
    alive = contents[:, Content.BEATING] > SURE
    spans = spans_of(contents[:, Content.LEAD_OFF] + contents[:, Content.STILL] > 0.5)
    spans, kept = spans[np.diff(spans)[:, 0] >= SILENT_S / FRAME_S], []
    for start, stop in spans.tolist():
        near = slice(max(start - BESIDE, 0), stop + BESIDE)
        usual = np.median(roughness[near][alive[near]]) if alive[near].any() else np.inf
        kept.append(np.median(roughness[start:stop]) > ROUGHER * usual)
    return spans[np.array(kept, bool)]


def _spans(chance: Signal) -> Spans:
    """In frames."""
    spans = spans_of(chance > POSSIBLE)
    spans = spans[(np.diff(spans)[:, 0] >= SHORTEST) & (_means(1.0 * (chance > SURE), spans) > 0)]
    reach = np.array([-1, 1]) * (BRIDGED // 2)
    return (union(spans + reach) - reach + np.array([-SPILL, SPILL])).clip(0, len(chance))


def _with_suspects(
    frames: Spans, contents: Array32, channel: Channel, unseen: Spans, fs: float
) -> list[Found]:
    """A burst takes in the clipped peaks that it causes. Other suspects keep their own cause."""
    size = len(channel.signal)
    spans = without(np.rint(frames * FRAME_S * fs).astype(np.int64).clip(0, size), unseen)
    spans = spans[np.diff(spans)[:, 0] > (2 * SPILL + 0.5) * FRAME_S * fs]
    suspects = as_spans(each[:2] for each in channel.suspects)
    around = np.vstack([spans, [[size, size]]])[spans[:, 1].searchsorted(suspects[:, 1])]
    apart = suspects[:, 0] < around[:, 0]
    spans = without(spans, suspects[apart])
    frames = np.rint(spans / (FRAME_S * fs)).astype(np.int64).clip(0, len(contents))
    heartless = contents[:, Content.LEAD_OFF] + contents[:, Content.STILL]
    is_off = _means(heartless - contents[:, Content.ARTEFACT], frames) > 0
    found: list[Found] = [
        (start, stop, "lead_off" if off else "artefact")
        for (start, stop), off in zip(spans.tolist(), is_off, strict=True)
    ]
    return found + [each for each, keep in zip(channel.suspects, apart, strict=True) if keep]


def _means(values: Signal, spans: Spans) -> Array:
    total = np.r_[0.0, np.cumsum(values, dtype=np.float64)]
    return np.diff(total[spans])[:, 0] / np.maximum(np.diff(spans)[:, 0], 1)

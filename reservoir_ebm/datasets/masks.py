"""Where to hide samples."""

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from reservoir_ebm.core.arrays import Indices, Mask
from reservoir_ebm.core.spans import mask_of, nearest
from reservoir_ebm.errors import InputError

PLACEMENTS = ("r_peak", "random", "mixed")
ON_BEAT = 0.35  # with mixed placement, the share of gaps that are put on a beat
JITTER_S = 0.03  # and how far off its peak, so that a gap's centre gives nothing away
QRS_S, LONGEST_S, ISLAND_S = 0.07, 5.5, 0.06
TEST_SPACING_S, TEST_SPACING_LENGTHS = 6.0, 4


def check_gap(gap: int | str, placement: str) -> None:
    """Refuse a gap setting that is neither a number of samples nor `mixed`."""
    if gap != "mixed" and (isinstance(gap, bool) or not isinstance(gap, int) or gap < 1):
        raise InputError(f"gap is {gap!r}; give a whole number of samples, 1 or more, or mixed")
    if placement not in PLACEMENTS:
        raise InputError(f"placement is {placement!r}; choose {', '.join(PLACEMENTS)}")


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def any_length_s(rng: Generator, fs: float, longest_s: float = LONGEST_S) -> float:
    """Mostly from a QRS complex to several beats; now and then down to one sample."""
    if rng.random() < 0.12:
        return log_uniform(rng, 0.7 / fs, QRS_S)
    return log_uniform(rng, QRS_S, longest_s)


def centre_near(place: float, beats: Indices, fs: float, placement: str, rng: Generator) -> int:
    """The centre of a gap: the place itself, or the beat that is nearest to it."""
    on_beat = placement == "r_peak" or (placement == "mixed" and rng.random() < ON_BEAT)
    if not on_beat or not len(beats):
        return round(place)
    jitter = rng.uniform(-JITTER_S, JITTER_S) * fs if placement == "mixed" else 0
    return round(float(nearest(beats, place)) + jitter)


def scattered(
    size: int, fs: float, beats: Indices, length_s: float, placement: str, rng: Generator
) -> Mask:
    """Gaps of one length, some seconds apart; at least one."""
    length = min(max(1, round(length_s * fs)), size // 2)
    spacing = min(max(log_uniform(rng, 2.5, 8) * fs, rng.uniform(3, 6) * length), size)
    slots = np.arange(rng.uniform(0.3, 0.7) * spacing, size, spacing)
    places = (slot + rng.uniform(-0.15, 0.15) * spacing for slot in slots)
    return centred([centre_near(at, beats, fs, placement, rng) for at in places], length, size)


def packets(size: int, fs: float, rng: Generator) -> Mask:
    """Packets of one length, each lost with the same chance; at least one."""
    packet = max(1, round(log_uniform(rng, 0.02, 0.15) * fs))
    lost = lost_packets(size, packet, rng.uniform(0.08, 0.42), rng)
    lost[packet * rng.integers(size // packet) :][:packet] = True
    return lost


def with_an_end(hidden: Mask, fs: float, length_s: float, rng: Generator) -> Mask:
    """The same, and one more gap at the start or at the end."""
    hidden = hidden.copy()
    length = min(max(1, round(length_s * fs)), len(hidden) // 8)
    hidden[:: rng.choice([1, -1])][:length] = True
    return hidden


def with_islands(hidden: Mask, fs: float, beats: Indices, rng: Generator) -> Mask:
    """The same, but a few samples survive about once a second: on each beat, or anywhere."""
    size = len(hidden)
    on_beats = len(beats) and rng.random() < 0.5
    centres = beats if on_beats else rng.integers(size, size=round(size / fs * rng.uniform(0.5, 3)))
    left = hidden & ~centred(centres, round(log_uniform(rng, 1, ISLAND_S * fs)), size)
    return left if left.any() else hidden


def centred(centres: ArrayLike, length: int, size: int) -> Mask:
    """A gap around each centre, moved as far as it must be to fit."""
    starts = np.clip(np.asarray(centres, np.int64) - length // 2, 0, size - length)
    return mask_of(np.c_[starts, starts + length], size)


def spacing_s(gap_s: float) -> float:
    """Between the gaps of a test, so that they hardly interact."""
    return max(TEST_SPACING_S, TEST_SPACING_LENGTHS * gap_s)


def lost_packets(size: int, packet: int, share: float, rng: Generator) -> Mask:
    """Packets of so many samples, each lost with the same chance."""
    return np.repeat(rng.random(size // packet + 1) < share, packet)[:size]


def over(beats: Indices, size: int, fs: float, length_s: float, rng: Generator) -> Mask:
    """Gaps that each hide one of these beats, some seconds apart."""
    length, slots = max(1, round(length_s * fs)), beats // (spacing_s(length_s) * fs)
    own = beats[np.unique(slots, return_index=True)[1][::2]]
    return centred(own + rng.uniform(-0.4, 0.4, len(own)) * length, length, size)

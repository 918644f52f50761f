"""Running the detector on leads, a block at a time, at the pace that suits their heart.

Blocks lie at fixed places in a recording, so a reading does not depend on what else is read.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from reservoir_ebm.beats.detector import FS, STEP, STRIDE, UNSEEN, Detector, State, inputs_of
from reservoir_ebm.beats.trained import shipped
from reservoir_ebm.core.arrays import Array, Array32, Mask, Signal, Spans
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.core.running import average_at
from reservoir_ebm.core.spans import chunks, mask_of, overlapping
from reservoir_ebm.core.threads import on_threads
from reservoir_ebm.signals.kind import Kind

BLOCK, MARGIN = 4000, 400  # frames that are read at once, and those on each side that inform them
CONTEXT = 3600  # frames on each side, which set their scale
BLOCKS_AT_ONCE, WINDOWS_AT_ONCE = 24, 8
SPEEDS = (1.0, 2.5, 6.0)  # of a heart, over a human's; together they reach from 20 to 800 bpm
PROBES = 3  # blocks on which a speed is tried
RISE, SURVEYED = 4, 250  # frames over which a slope is taken, and slopes on each side of a probe
FAINTEST = 1e-6  # the weight of a probe in which the lead is dead
SUITED, CLEARLY = 0.75, 0.1  # no other way is tried; and the lead by which another is preferred


class Reading(NamedTuple):
    """What the detector says of some frames of a lead. `classes` and `states` are by step."""

    chance: NDArray[Any]  # of a beat, as a bump that is 1 high where it is sure
    seen: Mask
    classes: NDArray[Any]
    states: NDArray[Any]
    suited: NDArray[Any]


@dataclass(frozen=True)
class Reader:
    """One lead, whose `signal` begins at sample `origin`. `unseen` samples count as missing.

    A frame lasts `speed` times less than a human's, and the lead is multiplied by `sign`. A
    stream brings the same `cache` each time, for the blocks that no new sample can change.
    """

    signal: Signal
    fs: float
    kind: Kind
    unseen: Spans
    origin: int = 0
    speed: float = 1.0
    sign: int = 1
    cache: dict[Any, Reading] = field(default_factory=dict)
    detector: Detector | None = None

    @property
    def frame(self) -> float:
        """In samples."""
        return self.fs / (FS * self.speed)

    @property
    def extent(self) -> tuple[int, int]:
        """The frames that hold its samples, in whole strides."""
        first, last = self.origin / self.frame, (self.origin + len(self.signal)) / self.frame
        return int(first // STRIDE) * STRIDE, ceil(last / STRIDE) * STRIDE

    def measured(self, start: int, stop: int) -> Signal:
        """Those samples of `signal`, with NaN for the `unseen`."""
        values, unseen = self.signal[start:stop], self.unseen[overlapping(self.unseen, start, stop)]
        return np.where(mask_of(unseen - start, len(values)), np.nan, values)

    def key(self, block: int) -> tuple[float, int, int, int]:
        """It changes while samples may still come that inform the block."""
        known = min(self.origin + len(self.signal), ceil(self.window(block)[1] * self.frame) + 1)
        return self.speed, self.sign, block, known

    def forget(self) -> None:
        """Drop what a stream has left behind, and what its next samples will change."""
        for key in list(self.cache):
            if not self.origin < key[-1] < self.origin + len(self.signal):
                del self.cache[key]

    def window(self, block: int) -> tuple[int, int]:
        first, last = self.extent
        return max(block * BLOCK - MARGIN, first), min((block + 1) * BLOCK + MARGIN, last)

    def inputs(self, first: int, last: int) -> Array32:
        places = np.arange(first, last) * self.frame - self.origin
        start = max(int(places[0] - self.frame), 0)
        values = self.measured(start, max(ceil(places[-1] + self.frame) + 1, start + 1))
        places -= start
        seen = (places > -1) & (places < len(values))
        if (missing := np.isnan(values)).any():
            seen &= average_at(missing, places, self.frame) < 0.5
        frames = self.sign * average_at(interpolate_linear(values), places, self.frame)
        return inputs_of(frames, seen, self.kind.is_pulse)


def readers_of(readers: Sequence[Reader]) -> list[Reader]:
    """The same leads at the speed that suits their heart, and each pulse the right way up."""
    readers = [replace(reader, sign=_upright(reader)) for reader in readers]
    best, highest, life = list(readers), -np.inf, 0.0
    for speed in SPEEDS:
        played = [replace(reader, speed=speed) for reader in readers]
        suited, alive = _suited(played).T
        for lead, reader in enumerate(played):
            if reader.kind.is_pulse and suited[lead] < SUITED:
                flipped = _suited([turned := replace(reader, sign=-reader.sign)])[0, 0]
                if flipped > suited[lead]:
                    played[lead], suited[lead] = turned, flipped
        overall = float(np.average(suited, weights=alive))
        if overall > highest + CLEARLY and alive.sum() > life / 2:
            best, highest, life = played, overall, alive.sum()
        if highest >= SUITED:
            break
    return best


def read(readers: Sequence[Reader], first: int, last: int) -> list[Reading]:
    """Frames `first` to `last` of each lead, which are whole steps within its extent."""
    blocks = range(first // BLOCK, ceil(last / BLOCK))
    _detect(readers, blocks)
    readings = []
    for reader in readers:
        parts = zip(*(reader.cache[reader.key(block)] for block in blocks), strict=True)
        frames = slice(first - blocks.start * BLOCK, last - blocks.start * BLOCK)
        steps = slice(frames.start // STEP, frames.stop // STEP)
        chance, seen, *by_step = map(np.concatenate, parts)
        classes, states, suited = (part[steps].astype(np.float32) for part in by_step)
        readings.append(
            Reading(chance[frames].astype(np.float32), seen[frames], classes, states, suited)
        )
    return readings


def _upright(reader: Reader) -> int:
    """The sign with which a pulse rises faster than it falls, or an ECG's R waves point up."""
    size, lag = len(reader.signal), max(round(RISE * reader.frame), 1)
    skew = 0.0
    for start in np.linspace(0, size, 2 * PROBES + 1)[1::2].astype(int).tolist():
        values = reader.measured(max(start - SURVEYED * lag, 0), start + SURVEYED * lag)[::lag]
        changes = np.diff(values) if reader.kind.is_pulse else -np.diff(values, 2)
        skew += float(np.nansum(np.square(changes, dtype=np.float64) * changes))
    return -1 if skew < 0 else 1


def _suited(readers: Sequence[Reader]) -> Array:
    """(leads, 2): how well each suits the detector, and the share of it that holds a heart."""
    first, last = readers[0].extent
    blocks = np.linspace(first, last, 2 * PROBES + 1)[1::2].astype(int) // BLOCK
    _detect(readers, blocks.tolist())
    shares = []
    for reader in readers:
        readings = [reader.cache[reader.key(block)] for block in set(blocks.tolist())]
        _, seen, _, states, suited = map(np.concatenate, zip(*readings, strict=True))
        alive = seen[::STEP] * (1 - states[:, State.LEAD_OFF].astype(float)) + FAINTEST
        shares.append([np.average(suited, weights=alive), alive.mean()])
    return np.array(shares)


class _Window(NamedTuple):
    reader: Reader
    block: int
    inputs: Array32


def _detect(readers: Sequence[Reader], blocks: Iterable[int]) -> None:
    """Put these blocks in each reader's cache. Windows of one length go through as a batch."""
    by_length = defaultdict(list)
    for reader in readers:
        for window in _windows(reader, blocks):
            by_length[len(window.inputs)].append(window)
    batches = [
        alike[part]
        for alike in by_length.values()
        for part in chunks(len(alike), size=WINDOWS_AT_ONCE)
    ]
    list(on_threads(partial(_run_and_cache, readers[0].detector or shipped(Detector)), batches))


@torch.inference_mode()
def _run_and_cache(detector: Detector, windows: Sequence[_Window]) -> None:
    logits = detector(torch.from_numpy(np.array([window.inputs for window in windows])))
    # A softmax along the short last axis would take several times as long.
    classes, states = (part.mT.softmax(1).mT for part in (logits.classes, logits.states))
    chances = logits.beat.sigmoid(), classes, states, logits.suited.sigmoid()
    outputs = (found.half().numpy() for found in chances)
    for (reader, block, inputs), chance, *by_step in zip(windows, *outputs, strict=True):
        own = partial(_own_part, before=block * BLOCK - reader.window(block)[0])
        reader.cache[reader.key(block)] = Reading(
            own(chance), own(inputs[:, UNSEEN] == 0), *(own(part, rate=STEP) for part in by_step)
        )


def _windows(reader: Reader, blocks: Iterable[int]) -> Iterator[_Window]:
    """Of those blocks that are not in the cache."""
    lacking = sorted({block for block in blocks if reader.key(block) not in reader.cache})
    for _, group in groupby(lacking, lambda block: block // BLOCKS_AT_ONCE):
        run, (low, high) = list(group), reader.extent
        first = max(run[0] * BLOCK - CONTEXT, low)
        inputs = reader.inputs(first, min((run[-1] + 1) * BLOCK + CONTEXT, high))
        for block in run:
            start, stop = reader.window(block)
            yield _Window(reader, block, inputs[start - first : stop - first])


def _own_part(window: NDArray[Any], before: int, rate: int = 1) -> NDArray[Any]:
    """A window less its margins. Where a stream begins within the block, zeros come first."""
    lacking = np.zeros((max(-before, 0) // rate, *window.shape[1:]), window.dtype)
    return np.concatenate([lacking, window[max(before, 0) // rate : (before + BLOCK) // rate]])

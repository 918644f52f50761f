"""Damage that was recorded in life: noise, and the places at which wearables lost data."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from reservoir_ebm.core.arrays import Array, Mask
from reservoir_ebm.core.spans import mask_of
from reservoir_ebm.datasets.listings import record_paths
from reservoir_ebm.datasets.masks import log_uniform
from reservoir_ebm.datasets.segments import Segment
from reservoir_ebm.datasets.splits import STAGES
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings import read


class Noise:
    """A `share` of examples get noise from `records`, such as PhysioNet's `nstdb`.

    Its size, as a standard deviation over the ECG's range, is log-uniform between `levels`.
    `losses` is a text file with a recording's gaps on each line, as `START-STOP` in seconds.
    Each stage draws on its own third of both.
    """

    def __init__(
        self,
        *,
        records: str | None = None,
        share: float = 0.2,
        levels: Sequence[float] = (0.01, 0.15),
        losses: str | None = None,
    ) -> None:
        self.share, self.levels, self.tracks = share, levels, []
        self.losses = _read_losses(Path(losses).expanduser()) if losses else []
        for path in record_paths(records) if records else []:
            record = read(path, all_leads=True)
            self.tracks += [(np.nan_to_num(track), record.fs) for track in record.signal.T]

    def added_to(self, segment: Segment, stage: str, rng: Generator) -> Segment:
        if not self.tracks or rng.random() >= self.share:
            return segment
        low, high = np.nanquantile(segment.signal, [0.005, 0.995])
        noise, leads = self.drawn(len(segment.leads), segment.fs, stage, rng), segment.leads.copy()
        leads[:, 0] += log_uniform(rng, *self.levels) * (high - low) * noise
        return replace(segment, leads=leads)

    def drawn(self, size: int, fs: float, stage: str, rng: Generator) -> Array:
        """A stretch of the noise with mean 0 and variance 1; white if there are no records."""
        if not self.tracks:
            return rng.standard_normal(size)
        track, own_fs = self.tracks[rng.integers(len(self.tracks))]
        track = np.array_split(track, len(STAGES))[STAGES.index(stage)]
        places = np.arange(size) * own_fs / fs
        places += rng.uniform(0, max(len(track) - 1 - places[-1], 0))
        whole = places.astype(np.int64)
        before, after = (track.take(whole + by, mode="wrap") for by in (0, 1))
        noise = before + (places - whole) * (after - before)
        scaled: Array = (noise - noise.mean()) / (noise.std() + 1e-9)
        return scaled

    def lost(self, size: int, fs: float, stage: str, rng: Generator) -> Mask | None:
        """A stretch of one of the `losses`, with a gap in its middle; None if there is none."""
        if not (own := self.losses[STAGES.index(stage) :: len(STAGES)]):
            return None
        spans = own[rng.integers(len(own))] * fs
        first = spans[rng.integers(len(spans)), 0] - rng.uniform(0.2, 0.8) * size
        return mask_of((spans - first).round().astype(np.int64), size)


def _read_losses(path: Path) -> list[Array]:
    try:
        lines = [line.split() for line in path.read_text("utf-8").splitlines()]
        return [
            np.array([span.split("-") for span in line], float).reshape(-1, 2)
            for line in lines
            if line
        ]
    except ValueError as error:
        raise InputError(f"{path} must hold spans in seconds, such as 12.5-15: {error}") from error

"""Adding recorded noise to an ECG."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import wfdb
from numpy.random import Generator

from reservoir_ebm.datasets.listings import record_paths
from reservoir_ebm.datasets.masks import log_uniform
from reservoir_ebm.datasets.segments import Segment
from reservoir_ebm.datasets.splits import STAGES
from reservoir_ebm.errors import InputError


class Noise:
    """A `share` of examples get noise from WFDB `records`, such as PhysioNet's `nstdb`.

    Its size, as a standard deviation over the ECG's range, is log-uniform between `levels`.
    Each stage draws on its own third of the noise.
    """

    def __init__(
        self,
        *,
        records: str | None = None,
        share: float = 0.2,
        levels: Sequence[float] = (0.01, 0.15),
    ) -> None:
        self.share, self.levels, self.tracks = share, levels, []
        for path in record_paths(records) if records else []:
            try:
                record = wfdb.rdrecord(str(path).removesuffix(".hea"))
            except (OSError, ValueError) as error:
                raise InputError(f"the noise record {path} cannot be read: {error}") from error
            self.tracks += [(np.nan_to_num(track), record.fs) for track in record.p_signal.T]

    def added_to(self, segment: Segment, stage: str, rng: Generator) -> Segment:
        if not self.tracks or rng.random() >= self.share:
            return segment
        track, fs = self.tracks[rng.integers(len(self.tracks))]
        track = np.array_split(track, len(STAGES))[STAGES.index(stage)]
        places = np.arange(len(segment.leads)) * fs / segment.fs
        places += rng.uniform(0, max(len(track) - 1 - places[-1], 0))
        whole = places.astype(np.int64)
        before, after = (track.take(whole + by, mode="wrap") for by in (0, 1))
        noise = before + (places - whole) * (after - before)
        low, high = np.nanquantile(segment.signal, [0.005, 0.995])
        size = log_uniform(rng, *self.levels) * (high - low) / (noise.std() + 1e-9)
        leads = segment.leads.copy()
        leads[:, 0] += size * (noise - noise.mean())
        return replace(segment, leads=leads)

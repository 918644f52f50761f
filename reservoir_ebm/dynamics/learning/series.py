"""Series as users have them: several runs, of any lengths, with NaN where samples are missing."""

from collections.abc import Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reservoir_ebm.core.arrays import Indices, Mask
from reservoir_ebm.core.spans import mask_of, spans_of
from reservoir_ebm.dynamics.solvers.sampled import as_series
from reservoir_ebm.errors import InputError

_MARGIN = 0.25  # How far a sound forecast may pass the training samples, in widths of their range.


def as_batches(series: Any, inputs: int | None = None) -> list[Tensor]:
    """An array, or a list of runs, as tensors `(time, runs, inputs)` that may hold NaN."""
    batches = []
    for part in series if _lists_runs(series) else [series]:
        batch = as_series(part, inputs, gaps=True)
        inputs = batch.shape[-1]
        batches.append(batch.reshape(len(batch), -1, inputs))
    samples = known_samples(batches)
    if not len(samples):
        raise InputError("the series has no sample that is known in all of its columns")
    if (samples == samples[0]).all():
        raise InputError("the series is flat, so nothing can be learned from it")
    return batches


def _lists_runs(series: Any) -> bool:
    """Whether this is a list of runs, as against an array's rows written as a list."""
    if not isinstance(series, list | tuple) or not series:
        return False
    if not all(isinstance(item, Sized) and getattr(item, "ndim", 1) for item in series):
        return False
    if len({len(item) for item in series}) > 1:
        return True
    first = series[0]
    return len(first) > len(series) and not (isinstance(first, list) and np.ndim(first[0]))


def known_samples(batches: list[Tensor]) -> Tensor:
    """`(samples, inputs)`."""
    samples = torch.cat([batch.flatten(0, -2) for batch in batches])
    return samples[~samples.isnan().any(-1)]


def known(run: Tensor) -> Mask:
    """`(time, ...)` -> `(time,)`: where nothing is missing."""
    return ~run.isnan().flatten(1).any(1).numpy()


def intact_batches(batch: Tensor) -> list[Tensor]:
    """The batch itself if nothing is missing, or else each stretch between a run's gaps."""
    if known(batch).all():
        return [batch]
    return [run[start:stop] for run in batch.split(1, 1) for start, stop in spans_of(known(run))]


def bounds(samples: Tensor) -> Tensor:
    """`(..., inputs)` -> `(2, inputs)`: the lowest and highest values of a sound forecast."""
    low, high = samples.flatten(0, -2).aminmax(dim=0)
    return torch.stack([low - _MARGIN * (high - low), high + _MARGIN * (high - low)])


def out_of_bounds(samples: Tensor, limits: Tensor) -> bool:
    """Whether a column that varies has come up to its `bounds`."""
    low, high = limits
    return bool((((samples <= low) | (samples >= high)) & (low < high)).any())


@dataclass(frozen=True, eq=False)
class Joined:
    """Runs end to end.

    `samples`, `(time, inputs)`, has NaN in its gaps, and `drive` has straight lines there. `age`
    counts the samples since the start of the run or the end of a gap, and is 0 inside a gap.
    """

    samples: Tensor
    drive: Tensor
    age: Indices

    @classmethod
    def of(cls, batches: list[Tensor], bridged: int = 0) -> "Joined":
        """Gaps of up to `bridged` samples inside a run do not reset its age."""
        runs = [run for batch in batches for run in batch.unbind(1)]
        samples = torch.cat(runs)
        times, seen = np.arange(len(samples)), known(samples)
        drive = samples
        if seen.any() and not seen.all():
            columns = samples.detach().numpy()[seen].T
            lines = np.stack([np.interp(times, times[seen], column) for column in columns], -1)
            drive = torch.where(samples.isnan(), torch.from_numpy(lines), samples)
        return cls(samples, drive, np.concatenate([_age(known(run), bridged) for run in runs]))

    def head(self, length: int) -> "Joined":
        return Joined(self.samples[:length], self.drive[:length], self.age[:length])

    def tail(self, length: int) -> "Joined":
        age = self.age[-length:]
        age = np.minimum(age, np.arange(1, len(age) + 1))
        return Joined(self.samples[-length:], self.drive[-length:], age)

    def origins(self, behind: int, ahead: int) -> Indices:
        """The times that have `behind` unbroken samples up to them, and `ahead` after them."""
        return np.flatnonzero(self.age[ahead:] >= max(behind, 1) + ahead)

    def following(self, origins: Indices, count: int) -> Tensor:
        """`(origins, count, inputs)`: the samples after each of these times, gaps and all."""
        return self.samples[origins[:, None] + np.arange(1, count + 1)]


def _age(seen: Mask, bridged: int) -> Indices:
    start, stop = (gaps := spans_of(~seen)).T
    broken = mask_of(gaps[(stop - start > bridged) | (start == 0) | (stop == len(seen))], len(seen))
    times = np.arange(len(seen))
    return times - np.maximum.accumulate(np.where(broken, times, -1))

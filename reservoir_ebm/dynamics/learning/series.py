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
    return [
        run[start:stop] for run in torch.split(batch, 1, 1) for start, stop in spans_of(known(run))
    ]


@dataclass(frozen=True, eq=False)
class Joined:
    """Runs end to end.

    `samples`, `(time, inputs)`, has NaN in its gaps, and `drive` has straight lines there. `age`
    counts the samples since the start of the run or the end of a gap, and is 0 inside a gap.
    """

    samples: Tensor
    drive: Tensor
    age: Indices
    left_out: range = range(0)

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

    def without(self, part: slice) -> "Joined":
        """The `part` still drives a reservoir, but is no sample and follows no origin."""
        samples = self.samples.clone()
        samples[part] = torch.nan
        return Joined(samples, self.drive, self.age, range(len(samples))[part])

    def tail(self, length: int) -> "Joined":
        age = self.age[-length:]
        age = np.minimum(age, np.arange(1, len(age) + 1))
        return Joined(self.samples[-length:], self.drive[-length:], age)

    def origins(self, behind: int, ahead: int) -> Indices:
        """The times that have `behind` unbroken samples up to them, and `ahead` after them."""
        found = np.flatnonzero(self.age[ahead:] >= behind + ahead)
        found = found[(found + ahead < self.left_out.start) | (found + 1 >= self.left_out.stop)]
        if not len(found):
            raise InputError(
                f"the longest unbroken stretch has {self.age.max()} samples, and the fit needs "
                f"{behind + ahead}; give a longer series, or a reservoir with faster rates"
            )
        return found

    def following(self, origins: Indices, count: int) -> Tensor:
        """`(origins, count, inputs)`: the samples after each of these times; NaN after a break."""
        ahead = np.arange(1, count + 1)
        times = np.minimum(origins[:, None] + ahead, len(self.age) - 1)
        broken = torch.from_numpy(self.age[times] != self.age[origins, None] + ahead)
        return self.samples[times].masked_fill(broken[..., None], torch.nan)


def _age(seen: Mask, bridged: int) -> Indices:
    start, stop = (gaps := spans_of(~seen)).T
    broken = mask_of(gaps[(stop - start > bridged) | (start == 0) | (stop == len(seen))], len(seen))
    times = np.arange(len(seen))
    return times - np.maximum.accumulate(np.where(broken, times, -1))

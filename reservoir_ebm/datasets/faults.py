"""The ways in which evidence goes bad, so that calibration learns to distrust it."""

import numpy as np
from numpy.random import Generator

from reservoir_ebm.core.arrays import Array, Mask, Spans
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.core.spans import spans_of
from reservoir_ebm.datasets.masks import log_uniform

COLUMNS = 4
MAINS_HZ = (50, 60)
OVERRUN_S = (0.01, 4.0)  # by which a fault outlasts a gap, on each side


def spoiled(lead: Array, gaps: Spans, noise: Array, fs: float, rng: Generator) -> Array:
    """A lead that is dead, drowned or out of step around each gap; `noise` has variance 1."""
    size, lead = interpolate_linear(lead).std(), lead.copy()
    hum = np.sin(2 * np.pi * rng.choice(MAINS_HZ) / fs * np.arange(len(lead)))
    level = np.nan_to_num(lead[gaps[0, 0]])
    faults = [
        level + size * log_uniform(rng, 0.005, 0.3) * rng.standard_normal(len(lead)),
        level + size * log_uniform(rng, 0.02, 2) * hum,
        level + size * log_uniform(rng, 0.02, 3) * noise,
        lead + size * log_uniform(rng, 0.5, 4) * noise,
        np.roll(lead, rng.integers(len(lead))),
        np.full_like(lead, level),
    ]
    fault = faults[rng.integers(len(faults))]
    for start, stop in gaps.tolist():
        before, after = (round(log_uniform(rng, *OVERRUN_S) * fs) for _ in range(2))
        part = slice(max(start - before, 0), stop + after)
        lead[part] = fault[part]
    return lead


def with_glitches(lead: Array, hidden: Mask, rng: Generator) -> Array:
    """With one wrong sample beside each gap, from hardly off to wild."""
    edges = spans_of(hidden) - [1, 0]
    at = edges[:, rng.integers(2)].clip(0, len(lead) - 1)
    sizes = np.exp(rng.uniform(np.log(0.2), np.log(5), len(at))) * rng.choice([-1, 1], len(at))
    lead = lead.copy()
    lead[at] += np.ptp(lead) * sizes * ~hidden[at]
    return lead


def with_bursts(lead: Array, bursts: Mask, loudness: float, noise: Array) -> Array:
    """With `noise` in each burst, which begins and ends at 0 and has that standard deviation."""
    lead = lead.copy()
    for start, stop in spans_of(bursts).tolist():
        added = noise[start:stop] - np.linspace(noise[start], noise[stop - 1], stop - start)
        lead[start:stop] += loudness * added / (added.std() or 1)
    return lead


def as_a_printout(leads: Array, rng: Generator) -> Array:
    """Each lead keeps one of the four columns of a printout, but for one that is not the first."""
    columns = rng.integers(COLUMNS, size=leads.shape[1])
    kept = np.arange(len(leads))[:, None] * COLUMNS // len(leads) == columns
    kept[:, rng.integers(1, leads.shape[1])] = True
    return np.where(kept, leads, np.nan)

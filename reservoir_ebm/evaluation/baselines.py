"""The simple methods that a model has to beat. Each takes one lead with NaN, and its rate."""

from collections.abc import Callable

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from reservoir_ebm.core.arrays import Array, Indices, Mask
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.core.spans import spans_of

AR_WINDOW_S, AR_RIDGE = 2.56, 1e-3
FLANK_S, REACH_S, EDGE_S, APART_S, MATCHES = 0.2, 30.0, 0.02, 0.2, 8


def linear(signal: Array, fs: float) -> Array:
    """A straight line across each gap."""
    return np.full(len(signal), np.nan) if np.isnan(signal).all() else interpolate_linear(signal)


def ar2(signal: Array, fs: float, ridge: float = AR_RIDGE) -> Array:
    """AR(2), fitted by ridge to the line-filled window round each gap, and rolled forward."""
    bridged = linear(signal, fs)
    filled, window = bridged.copy(), round(AR_WINDOW_S * fs)
    for start, stop in spans_of(np.isnan(signal)):
        first = max(0, min(start - window // 2, len(signal) - window))
        near = bridged[first : max(first + window, stop + window // 2)]
        if start < 2 or not near.std() > 0:
            continue
        level, past = near.mean(), (near - near.mean()) / near.std()
        lags = np.stack([past[1:-1], past[:-2]], 1)
        one, two = np.linalg.solve(lags.T @ lags + ridge * np.eye(2), lags.T @ past[2:])
        for at in range(start, stop):
            filled[at] = level + one * (filled[at - 1] - level) + two * (filled[at - 2] - level)
    return filled


def template(signal: Array, fs: float) -> Array:
    """The median of the eight stretches within 30 s whose flanks are most like the gap's.

    Each is tilted to meet both edges. Where there is none, or no room for a flank, it is the line.
    """
    seen, bridged = ~np.isnan(signal), linear(signal, fs)
    filled, reach, edge = bridged.copy(), round(REACH_S * fs), max(1, round(EDGE_S * fs))
    for start, stop in spans_of(~seen):
        size = stop - start
        flank = round(FLANK_S * fs + size / 2)
        if start < flank or stop + flank > len(signal):
            continue
        near = slice(max(0, start - flank - reach), stop + flank + reach)
        cost = _flank_costs(bridged[near], seen[near], start - flank - near.start, size, flank)
        starts = near.start + flank + _lowest_dips(cost, max(1, round(APART_S * fs)))
        if len(starts):
            copies = bridged[starts[:, None] + np.arange(-edge, size + edge)]
            apart = bridged[start - edge : stop + edge] - copies
            tilt = np.linspace(apart[:, :edge].mean(1), apart[:, -edge:].mean(1), size).T
            filled[start:stop] = np.median(copies[:, edge:-edge] + tilt, axis=0)
    return filled


def _lowest_dips(cost: Array, apart: int) -> Indices:
    """As `scipy.signal.find_peaks` would pick them, whose import takes a sixth of a `check`."""
    dips = 1 + np.flatnonzero((cost[1:-1] < cost[:-2]) & (cost[1:-1] <= cost[2:]))
    dips, lowest = dips[cost[dips].argsort()], list[int]()
    while len(dips) and len(lowest) < MATCHES:
        lowest.append(dips[0])
        dips = dips[np.abs(dips - dips[0]) >= apart]
    return np.array(lowest, np.int64)


def _flank_costs(values: Array, seen: Mask, first: int, size: int, flank: int) -> Array:
    """At every shift, the tapered variance of the difference from each flank, summed."""
    span, padded = size + 2 * flank, next_fast_len(len(values), real=True)
    shifts = len(values) - span + 1
    powers = rfft([seen, seen * values, seen * values**2], padded)
    own, rise = values[first : first + span], (np.arange(1, flank + 1) / flank) ** 2
    cost = np.zeros(shifts)
    for taper in (np.pad(rise, (0, span - flank)), np.pad(rise[::-1], (span - flank, 0))):
        weight = taper * seen[first : first + span]
        w0, w1, w2 = rfft([weight, weight * own, weight * own**2], padded).conj()
        x0, x1, x2 = powers
        sums = irfft([x0 * w0, x1 * w0 - x0 * w1, x2 * w0 - 2 * x1 * w1 + x0 * w2], padded)
        total, mean, square = sums[:, :shifts]
        enough, total = total > max(0.3 * weight.sum(), 1e-9), np.maximum(total, 1e-9)
        cost += np.where(enough, square / total - (mean / total) ** 2, np.inf)
    counts = np.concatenate([[0], np.cumsum(seen)])
    intact = counts[flank + size :][:shifts] - counts[flank:][:shifts] == size
    return np.where(intact, cost, np.inf)


BASELINES: dict[str, Callable[[Array, float], Array]] = {
    "linear": linear,
    "ar2": ar2,
    "template": template,
}

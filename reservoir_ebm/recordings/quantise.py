"""Finding integer codes that hold a channel's measured values exactly, or as nearly as can be."""

import sys

import numpy as np

from reservoir_ebm.core.arrays import Signal
from reservoir_ebm.core.spans import chunks
from reservoir_ebm.recordings.contents import AdcScale, Channel
from reservoir_ebm.recordings.limits import PIECE, extremes

WHOLE = slice(0, sys.maxsize)
MAX_DECIMALS = 9
MIN_STEPS = 50  # over the range of a lead that holds nothing but fills


def decimals_of(channel: Channel) -> int | None:
    """The fewest decimal places that every measured value can be written in."""
    places = 0
    for chunk in chunks(len(channel.values), size=PIECE):
        values = channel.measured(chunk)
        while not _survive_rounding(values, places):
            places += 1
            if places > MAX_DECIMALS:
                return None
    return places


def holds_fills(channel: Channel, gain: float) -> bool:
    """False if this gain would flatten the fills of a lead that is empty, or holds one value."""
    pieces = (extremes(channel.values[at]) for at in chunks(len(channel.values), size=PIECE))
    if all(mark.values is None for mark in channel.marks) or any(a < b for a, b in pieces):
        return True
    low, high = value_range(channel)
    return low == high or (high - low) * abs(gain) >= MIN_STEPS


def decimals_with_fills(channel: Channel) -> int | None:
    """As `decimals_of`, with three more at a time until the new fills keep their shape."""
    places = decimals_of(channel)
    while places is not None and not holds_fills(channel, 10.0**places):
        places += 3
    return places


def _survive_rounding(values: Signal, places: int) -> bool:
    with np.errstate(over="ignore"):
        rounded = np.round(np.asarray(values, np.float64), places).astype(values.dtype, copy=False)
    return bool(np.all((rounded == values) | np.isnan(values)))


def rounding_error(channel: Channel) -> float:
    """How far its scales would move a measured value; 0 if only by the precision of the floats."""
    worst = 0.0
    for stretch, scale in channel.stretches():
        for chunk in chunks(stretch.stop, start=stretch.start, size=PIECE):
            values = channel.measured(chunk)
            moved = np.abs(scale.physical(scale.digital(values)) - values)
            worst = float(np.fmax.reduce(moved, initial=worst))
    noise = 2e-7 if channel.values.dtype == np.float32 else 1e-11
    return worst if worst and worst > noise * np.abs(extremes(channel.values)).max() else 0.0


def value_range(channel: Channel, stretch: slice = WHOLE) -> tuple[float, float]:
    """The least and greatest value, fills included; zeros if there is none."""
    ends = [extremes(channel.values[stretch])]
    ends += [
        extremes(m.values[at]) for m, _, at in channel.marks_in(stretch) if m.values is not None
    ]
    low, high = np.nan_to_num(extremes(np.ravel(ends)))
    return float(low), float(high)


def fit_scale(channel: Channel, bits: int) -> AdcScale:
    """One scale for a whole channel, with a whole-number baseline and the lowest code spare.

    It is the channel's own where that is exact and fits, else a power of ten if that does, and
    else the finest that fits.
    """
    low, high = value_range(channel)
    top = 2 ** (bits - 1) - 1
    gains = [abs(scale.gain) for scale in channel.scales[:1] if holds_fills(channel, scale.gain)]
    if (places := decimals_with_fills(channel)) is not None:
        gains.append(10.0**places)
    for gain in gains:
        if (high - low) * gain < 2 * top - 2 and max(-low, high) * gain < 2**31:
            centred = max(-low, high) * gain > top
            scale = AdcScale(gain, -round((low + high) / 2 * gain) * centred, -top - 1, top)
            if not rounding_error(channel.scaled(scale)):
                return scale
    gain = min((2 * top - 4) / ((high - low) or 1), 2**30 / (max(-low, high) or 1))
    return AdcScale(gain, -round((low + high) / 2 * gain), -top - 1, top)


def rounding_note(channel: Channel, error: float, remedy: str) -> list[str]:
    amount = f"{error:.2g} {channel.unit}".strip()
    note = f"the last digits of {channel.name}, which moves by up to {amount}; {remedy}"
    return [note] if error else []

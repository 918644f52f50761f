"""Which of a file's channels are ECG leads."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from reservoir_ebm.core.arrays import Signal
from reservoir_ebm.core.spans import CHUNK
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.contents import Channel
from reservoir_ebm.signals.ecg.names import ECG
from reservoir_ebm.signals.kinds import is_not_electric
from reservoir_ebm.signals.units import VOLTS, standard_unit
from reservoir_ebm.signals.words import has_word

FLAG_LEVELS = 4
SLOW_CHANGES = 0.02  # a heart rate or battery level changes on fewer rows than this


class NoEcgError(InputError):
    """The file is sound, but holds nothing to fill."""


def pick_leads(path: Path, channels: list[Channel], asked: Sequence[str] | None) -> list[int]:
    """Positions in `channels` of the leads that were asked for, or else of the ECG leads."""
    if asked:
        return list(dict.fromkeys(n for name in asked for n in _named(path, channels, name)))
    leads = [n for n, channel in enumerate(channels) if _is_ecg(channel)]
    # "DI" may be a digital input, and "i" a row number.
    doubtful = [n for n in leads if _is_bookkeeping(channels[n])]
    if sure := [
        n for n in leads if n not in doubtful or (channels[n].scales and leads != doubtful)
    ]:
        return sure
    left = [
        n
        for n, channel in enumerate(channels)
        if channel.kind in (None, "ecg")
        and not is_counter(channel.values)
        and not is_flag(channel.values)
    ]
    if len(left) > 1:
        left = [n for n in left if np.mean(steps(channels[n].values) != 0) > SLOW_CHANGES] or left
    if len(left) == 1:
        return left
    if doubtful and not left:
        return doubtful
    if left:
        raise InputError(
            f"{path}: no name says ECG, and it could be any of "
            f"{_listed([channels[n] for n in left])}. Say which with --lead."
        )
    possible = [c for c in channels if not is_not_electric(c.name, c.unit)]
    raise NoEcgError(
        f"{path} has no ECG: by name or by their values, {_listed(channels)} hold something else."
        + f" If {_listed(possible)} is an ECG, name it with --lead." * bool(possible)
    )


def steps(values: Signal) -> Signal:
    """From each value to the next, over enough of a column to tell what it is."""
    head = values[:CHUNK]
    return np.diff(head[np.isfinite(head)])


def is_counter(values: Signal) -> bool:
    """True if the values count up in ones, with or without repeats and wrapping round."""
    moves = steps(values)
    moves = moves[moves != 0]
    return len(moves) > 0 and bool(np.mean(moves == 1) >= 0.74)


def is_flag(values: Signal) -> bool:
    """True if the values take only a few levels."""
    spread = values[:: len(values) // CHUNK + 1]
    return len(np.unique(spread[np.isfinite(spread)])) <= FLAG_LEVELS


def _is_ecg(channel: Channel) -> bool:
    return channel.is_lead or (channel.kind == "ecg" and not is_counter(channel.values))


def _is_bookkeeping(channel: Channel) -> bool:
    sure = channel.is_lead or standard_unit(channel.unit) in VOLTS or has_word(ECG, channel.name)
    return not sure and is_flag(channel.values) and not np.isnan(channel.values).all()


def _named(path: Path, channels: list[Channel], name: str) -> list[int]:
    wanted = name.strip().casefold()
    found = [n for n, c in enumerate(channels) if name == c.name] or [
        n
        for n, c in enumerate(channels)
        if wanted in (c.name.casefold(), c.heading.casefold() or None, c.alias.casefold() or None)
        or c.name == f"column {wanted}"
    ]
    if not found:
        raise InputError(f"{path} has no lead {name!r}; give --lead one of {_listed(channels)}.")
    if any(is_not_electric(channels[n].name, channels[n].unit) for n in found):
        raise InputError(f"{path}: by its name or unit, {name!r} is no ECG. Only ECG is filled.")
    return found


def _listed(channels: list[Channel]) -> str:
    return ", ".join(repr(c.name) for c in channels[:20]) + (", ..." if channels[20:] else "")

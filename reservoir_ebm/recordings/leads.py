"""Which of a file's channels to fill, and what kind of signal each of them is."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from reservoir_ebm.core.arrays import Signal
from reservoir_ebm.core.spans import CHUNK
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.contents import Channel, Request
from reservoir_ebm.signals.kind import KindName
from reservoir_ebm.signals.kinds import DEFAULT, OTHER, says_about_a_signal
from reservoir_ebm.signals.units import VOLTS, standard_unit
from reservoir_ebm.signals.words import has_word, words

LOOK = 1 << 17  # rows that show what a column is
FLAG_LEVELS = 4
FIRST_LOOK = 1000  # samples, in which most waves show more levels than that
SLOW_CHANGES = 0.02  # a heart rate or battery level changes on fewer rows than this
MONTAGE = 4  # among this many named channels, a nameless one is not guessed to be an ECG


class NothingToFillError(InputError):
    """The file is sound, but holds no wave."""


class NoSuchLeadError(InputError):
    """The file has no channel of the name or kind that was asked for."""


def pick_leads(path: Path, channels: Sequence[Channel], request: Request) -> list[int]:
    """Positions of the channels that were asked for; or of the ECG; or else of what there is.

    Each is given the kind that the request states for it.
    """
    kind = request.kinds[0] if request.kinds else None
    if request.leads:
        found = [_named(path, channels, name) for name in request.leads]
        leads = list(dict.fromkeys(n for some in found for n in some))
        if request.kinds[1:]:
            for some, own in zip(found, request.kinds, strict=True):
                _state(channels, some, own)
        elif kind:
            _state(channels, [n for n in leads if not channels[n].sure_kind] or leads, kind)
        return leads
    if request.all_leads:
        leads = [n for n, channel in enumerate(channels) if _is_wave(channel)]
        if kind:
            _state(channels, [n for n in leads if not channels[n].sure_kind], kind)
        elif any(channels[n].kind for n in leads):
            _state(channels, [n for n in leads if not channels[n].kind], OTHER.name)
    else:
        leads = _of_kind(path, channels, kind) if kind else _by_default(path, channels)
    if not leads:
        raise NothingToFillError(
            f"{path} has nothing to fill: by name or by their values, {_listed(channels)} hold no "
            "wave. If one does, name it with --lead."
        )
    return leads


def left_for_its_rate(names: Sequence[str]) -> str:
    return (
        f"{', '.join(names)}: at another rate than the leads, so left as it is; "
        "fill it in another run with --lead"
    )


def _state(channels: Sequence[Channel], leads: list[int], kind: KindName) -> None:
    for n in leads:
        channels[n].stated_kind = kind


def _by_default(path: Path, channels: Sequence[Channel]) -> list[int]:
    leads = [
        n
        for n, channel in enumerate(channels)
        if channel.kind == DEFAULT.name and (channel.is_lead or not is_counter(channel.values))
    ]
    # "DI" may be a digital input, and "i" a row number.
    doubtful = [n for n in leads if _is_bookkeeping(channels[n])]
    if sure := [
        n for n in leads if n not in doubtful or (channels[n].scales and leads != doubtful)
    ]:
        return sure
    waves = [
        n for n, c in enumerate(channels) if c.kind not in (None, DEFAULT.name) and _is_wave(c)
    ]
    named = [n for n in waves if channels[n].kind != OTHER.name or channels[n].is_lead]
    # An oximeter's other columns are raw light, but beside a belt a nameless wave is the heart.
    if len(named) >= MONTAGE or any(
        channels[n].is_lead or channels[n].kind == "ppg" for n in named
    ):
        return named
    return _nameless(path, channels, DEFAULT.name) or named or doubtful or waves


def _of_kind(path: Path, channels: Sequence[Channel], kind: KindName) -> list[int]:
    """Those that say so; or else what does not say; or else the only wave, whatever it says."""
    waves = [n for n, channel in enumerate(channels) if _is_wave(channel)]
    leads = (
        [n for n in waves if channels[n].sure_kind == kind]
        or [n for n in waves if channels[n].is_lead and not channels[n].sure_kind]
        or _nameless(path, channels, kind)
        or waves * (len(waves) == 1)
    )
    if waves and not leads:
        raise NoSuchLeadError(f"{path} has no {kind}; give --lead one of {_listed(channels)}.")
    _state(channels, leads, kind)
    return leads


def _nameless(path: Path, channels: Sequence[Channel], kind: KindName) -> list[int]:
    """The one channel that could be of this kind, if there is any."""
    left = [
        n
        for n, channel in enumerate(channels)
        if channel.kind in (None, kind)
        and not is_counter(channel.values)
        and not is_flag(channel.values)
    ]
    if len(left) > 1:
        left = [n for n in left if _is_lively(channels[n].values)] or left
    if len(left) > 1:
        raise InputError(
            f"{path}: no name says {kind.upper()}, and it could be any of "
            f"{_listed([channels[n] for n in left])}. Say which with --lead."
        )
    return left


def _is_wave(channel: Channel) -> bool:
    if channel.is_lead:
        return True
    if says_about_a_signal(channel.name) or is_counter(channel.values):
        return False
    if channel.kind in (None, OTHER.name):
        return not is_flag(channel.values) and _is_lively(channel.values)
    return bool(channel.scales) or not _is_bookkeeping(channel)


def _is_lively(values: Signal) -> bool:
    moves = steps(values)
    return bool(np.count_nonzero(moves) > SLOW_CHANGES * len(moves))


def steps(values: Signal) -> Signal:
    """From each value to the next, over enough of a column to tell what it is."""
    head = values[:LOOK]
    return np.diff(head if (known := np.isfinite(head)).all() else head[known])


def rises(values: Signal) -> bool:
    """True if a column goes up as time does, and no signal would."""
    moves = steps(values)
    ups, downs = np.count_nonzero(moves > 0), np.count_nonzero(moves < 0)
    if ups + downs < 2 or ups / (ups + downs) < 0.9:
        return False
    return not (downs > 1 and -moves[moves < 0].sum() > 0.5 * moves[moves > 0].sum())  # it wraps


def is_counter(values: Signal) -> bool:
    """True if the values count up in ones, with or without repeats and wrapping round."""
    moves = steps(values)
    return bool(np.count_nonzero(moves == 1) / (np.count_nonzero(moves != 0) or 1) >= 0.74)


def is_flag(values: Signal) -> bool:
    """True if the values take only a few levels."""
    spread = values[:: len(values) // CHUNK + 1]
    parts = (spread[:FIRST_LOOK], spread)
    return all(len(np.unique(part[np.isfinite(part)])) <= FLAG_LEVELS for part in parts)


def _is_bookkeeping(channel: Channel) -> bool:
    sure = (
        channel.is_lead
        or standard_unit(channel.unit) in VOLTS
        or has_word(DEFAULT.names, channel.name)
    )
    return not sure and is_flag(channel.values) and not np.isnan(channel.values).all()


def _named(path: Path, channels: Sequence[Channel], name: str) -> list[int]:
    wanted = name.strip().casefold()
    found = [n for n, c in enumerate(channels) if name == c.name] or [
        n
        for n, c in enumerate(channels)
        if wanted in (c.name.casefold(), c.heading.casefold() or None, c.alias.casefold() or None)
        or c.name == f"column {wanted}"
    ]
    found = found or [n for n, c in enumerate(channels) if words(name) == (words(c.name) or None)]
    if not found:
        raise NoSuchLeadError(
            f"{path} has no lead {name!r}; give --lead one of {_listed(channels)}."
        )
    return found


def _listed(channels: Sequence[Channel]) -> str:
    return ", ".join(repr(c.name) for c in channels[:20]) + (", ..." if channels[20:] else "")

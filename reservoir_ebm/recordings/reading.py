"""From a file of any format to a `Recording`."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.clock.placing import FS_TOLERANCE, RATE_SLACK, RateConflictError
from reservoir_ebm.recordings.contents import FILL_STATUSES, FileContents, Request
from reservoir_ebm.recordings.formats import locate, readable_format
from reservoir_ebm.recordings.leads import NothingToFillError, left_for_its_rate, pick_leads
from reservoir_ebm.recordings.limits import nan_spans
from reservoir_ebm.recordings.recording import Recording
from reservoir_ebm.recordings.suspects import mark_suspects
from reservoir_ebm.signals.kinds import DEFAULT, LEAST_FS, heart_kind, kinds_named
from reservoir_ebm.signals.units import standard_unit

Kinds = str | Sequence[str] | None


def read(
    path: str | Path,
    *,
    fs: float | None = None,
    leads: Sequence[str] | None = None,
    all_leads: bool = False,
    kind: Kinds = None,
) -> Recording:
    """Read a file's ECG leads, or if it has none its other waves. `docs/formats.md` lists formats.

    `fs` gives the rate in Hz where no header states it, and overrides a table's timestamps.
    `leads` picks channels of any kind by name, and `all_leads` every wave at the highest rate.
    `kind` says what they are, where their names do not: one for all, or one for each of `leads`.
    """
    first, *slower = read_by_rate(path, fs=fs, leads=leads, all_leads=all_leads, kind=kind)
    if slower and leads:
        raise InputError(f"{path}: those leads have different rates. Read one rate at a time.")
    if slower and first.source:
        first.source.notes.append(left_for_its_rate([n for each in slower for n in each.leads]))
    return first


def read_by_rate(
    path: str | Path,
    *,
    fs: float | None = None,
    leads: Sequence[str] | None = None,
    all_leads: bool = False,
    kind: Kinds = None,
    among_others: bool = False,
) -> list[Recording]:
    """As `read`, with a recording for each rate that the leads have, the highest first.

    For a file `among_others`, `fs` counts only if it gives no rate itself.
    """
    if fs is not None and not 0 < fs < np.inf:
        raise InputError(f"--fs must be a positive rate in Hz, not {fs}.")
    leads, kinds = ([given] if isinstance(given, str) else given or [] for given in (leads, kind))
    if leads and all_leads:
        raise InputError("give --lead or --all-leads, not both.")
    if len(kinds) > 1 and len(kinds) != len(leads):
        raise InputError("give one --kind for all, or one for each --lead.")
    names = [named.name for named in kinds_named(kinds, len(kinds))]
    path, request = locate(path), Request(fs, leads, all_leads, names)
    if not among_others:
        return _recordings(path, _contents(path, request))
    with suppress(RateConflictError):
        if not (contents := _contents(path, request)).overruled:
            return _recordings(path, contents)
    contents = _contents(path, request._replace(fs=None))
    contents.notes.append("the file gives its own rate, so --fs was not used for it")
    return _recordings(path, contents)


def _contents(path: Path, request: Request) -> FileContents:
    try:
        found = readable_format(path)
        contents: FileContents = found.load(found.reader)(path, request)
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be read: {error.strerror}.") from error
    rates = [contents.rate(channel) for channel in contents.channels]
    waves = [n for n, rate in enumerate(rates) if rate >= LEAST_FS * (1 - RATE_SLACK)]
    if not waves and not (request.leads or request.fs):
        raise NothingToFillError(
            f"{path} has nothing to fill: at {max(rates):.3g} Hz, it holds only slow readings."
        )
    if not contents.leads:
        among = waves if waves and not request.leads else range(len(rates))
        picked = pick_leads(path, [contents.channels[n] for n in among], request)
        contents.leads = [among[n] for n in picked]
    contents.asked = tuple(request.leads or ())
    rate = max(rates[n] for n in contents.leads)
    if request.fs is not None and abs(request.fs / rate - 1) > FS_TOLERANCE:
        raise RateConflictError.of(path, rate, request.fs)
    return contents


def _recordings(path: Path, contents: FileContents) -> list[Recording]:
    """They share their channels and notes."""
    by_rate = defaultdict(list)
    for n in contents.leads:
        by_rate[contents.rate(contents.channels[n])].append(n)
    return [
        _recording(path, replace(contents, leads=by_rate[fs], lacking=[]), fs)
        for fs in sorted(by_rate, reverse=True)
    ]


def _recording(path: Path, contents: FileContents, fs: float) -> Recording:
    channels = [contents.channels[n] for n in contents.leads]
    size = min(len(channel.values) for channel in channels)
    if not size:
        raise InputError(f"{path} holds no samples.")
    if len(channels) == 1:
        signal = channels[0].values[:, None]
    else:
        signal = np.empty((size, len(channels)), channels[0].values.dtype, order="F")
        for lead, channel in enumerate(channels):
            signal[:, lead] = channel.values[:size]
            channel.values = signal[:, lead]
    filled = np.zeros(signal.shape, dtype=bool, order="F")
    for lead, channel in enumerate(channels):
        # In a record that we wrote, the marks already say which invalid samples are clipping.
        from_an_adc = contents.format == "WFDB" and not channel.is_lead
        mark_suspects(channel, fs, invalid_at_rail=from_an_adc)
        if not channel.kind and heart_kind(channel.values, fs) != DEFAULT.name:
            contents.notes.append(
                f"{channel.name} was taken for an ECG, but does not look like one; for a pulse "
                "wave give --kind ppg"
            )
        contents.lacking.append(nan_spans(channel.values))
        for mark in channel.marks:
            filled[mark.start : mark.stop, lead] = mark.status in FILL_STATUSES
    units = tuple(standard_unit(channel.unit) for channel in channels)
    names, kinds = tuple(c.name for c in channels), tuple(c.kind or DEFAULT.name for c in channels)
    return Recording(signal, fs, names, units, filled, source=contents, kinds=kinds)

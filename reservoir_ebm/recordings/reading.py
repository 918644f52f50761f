"""From a file of any format to a `Recording`."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.clock.grid import FS_TOLERANCE, RateConflictError
from reservoir_ebm.recordings.contents import FILL_STATUSES, FileContents, Request
from reservoir_ebm.recordings.formats import locate, readable_format
from reservoir_ebm.recordings.leads import NoEcgError, pick_leads
from reservoir_ebm.recordings.limits import nan_spans
from reservoir_ebm.recordings.recording import Recording
from reservoir_ebm.recordings.suspects import mark_suspects
from reservoir_ebm.signals.units import standard_unit

TREND_FS = 10.0  # Hz: a file with nothing faster holds readings, such as a heart rate, and no waves


def read(
    path: str | Path, *, fs: float | None = None, leads: Sequence[str] | None = None
) -> Recording:
    """Read the ECG leads of a file in any format that `docs/formats.md` lists.

    `fs` gives the rate in Hz where no header states it, and overrides a table's timestamps.
    `leads` picks channels, where their names do not say which are ECG or only some are wanted.
    """
    path = locate(path)
    if fs is not None and not 0 < fs < np.inf:
        raise InputError(f"--fs must be a positive rate in Hz, not {fs}.")
    leads = [leads] if isinstance(leads, str) else leads
    try:
        if not path.stat().st_size:
            raise InputError(f"{path} is empty.")
        kind = readable_format(path)
        contents = kind.load(kind.reader)(path, Request(fs, leads))
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be read: {error.strerror}.") from error
    if not contents.leads and (fastest := max(map(contents.rate, contents.channels))) < TREND_FS:
        raise NoEcgError(f"{path} has no ECG: at {fastest:.3g} Hz, it holds only slow readings.")
    contents.asked = tuple(leads or ())
    contents.leads = _at_one_rate(
        path, contents, contents.leads or pick_leads(path, contents.channels, leads), bool(leads)
    )
    rate = contents.rate(contents.channels[contents.leads[0]])
    if fs is not None and abs(fs / rate - 1) > FS_TOLERANCE:
        raise RateConflictError.of(path, rate, fs)
    return _recording(path, contents, rate)


def read_among_others(
    path: str | Path, *, fs: float | None = None, leads: Sequence[str] | None = None
) -> Recording:
    """As `read`, for one of several files: `fs` is only for those that give no rate themselves."""
    with suppress(RateConflictError):
        recording = read(path, fs=fs, leads=leads)
        if not (recording.source and recording.source.overruled):
            return recording
    recording = read(path, leads=leads)
    assert recording.source is not None
    recording.source.notes.append("the file gives its own rate, so --fs was not used for it")
    return recording


def _at_one_rate(path: Path, contents: FileContents, leads: list[int], asked: bool) -> list[int]:
    fastest = max(contents.channels[n].per_frame for n in leads)
    slower = [contents.channels[n].name for n in leads if contents.channels[n].per_frame != fastest]
    if slower and asked:
        raise InputError(
            f"{path}: those leads have different rates. Give --lead for one at a time."
        )
    if slower:
        contents.notes.append(
            f"{', '.join(slower)}: at a lower rate than the other leads, so left as it is; "
            "fill it in a second run with --lead"
        )
    return [n for n in leads if contents.channels[n].per_frame == fastest]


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
    filled, suspect = (np.zeros(signal.shape, dtype=bool, order="F") for _ in range(2))
    for lead, channel in enumerate(channels):
        # In a record that we wrote, the marks already say which invalid samples are clipping.
        from_an_adc = contents.format == "WFDB" and not channel.is_lead
        mark_suspects(channel, fs, invalid_at_rail=from_an_adc)
        contents.lacking.append(nan_spans(channel.values))
        for mark in channel.marks:
            (filled if mark.status in FILL_STATUSES else suspect)[mark.start : mark.stop, lead] = (
                True
            )
    units = tuple(standard_unit(channel.unit) for channel in channels)
    return Recording(signal, fs, tuple(c.name for c in channels), units, filled, suspect, contents)

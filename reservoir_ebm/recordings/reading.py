"""From a file of any format to a `Recording`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings import names
from reservoir_ebm.recordings.clock import RATE_SLACK
from reservoir_ebm.recordings.formats import locate
from reservoir_ebm.recordings.leads import pick_leads
from reservoir_ebm.recordings.pieces import nan_spans
from reservoir_ebm.recordings.recording import Recording
from reservoir_ebm.recordings.source import FILLED, Format, Source
from reservoir_ebm.recordings.suspects import mark_suspects


def read(
    path: str | Path, *, fs: float | None = None, leads: Sequence[str] | None = None
) -> Recording:
    """Read the ECG leads of a WFDB record, an EDF or BDF file, a `.npy` array or a table of text.

    `fs` gives the rate in Hz where the file does not. `leads` picks channels by name, where the
    names do not say which are ECG or only some are wanted.
    """
    path, kind = locate(path)
    if fs is not None and not 0 < fs < np.inf:
        raise InputError(f"--fs must be a positive rate in Hz, not {fs}.")
    leads = [leads] if isinstance(leads, str) else leads
    try:
        if not path.stat().st_size:
            raise InputError(f"{path} is empty.")
        source = _read_source(path, kind, fs, leads)
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be read: {error.strerror}.") from error
    source.leads = _at_one_rate(
        path, source, source.leads or pick_leads(path, source.channels, leads), bool(leads)
    )
    rate = source.rate(source.channels[source.leads[0]])
    if fs is not None and abs(fs / rate - 1) > RATE_SLACK:
        raise InputError(f"{path} says {rate:g} Hz, but --fs says {fs:g}. Leave out --fs.")
    return _recording(path, source, rate)


def _read_source(path: Path, kind: Format, fs: float | None, leads: Sequence[str] | None) -> Source:
    # Each format's library takes a while to import, so only the one in use is.
    if kind == "wfdb":
        from reservoir_ebm.recordings.wfdb_read import read_wfdb

        return read_wfdb(path)
    if kind == "edf":
        from reservoir_ebm.recordings.edf_read import read_edf

        return read_edf(path)
    if kind == "npy":
        from reservoir_ebm.recordings.npy import read_npy

        return read_npy(path, fs)
    from reservoir_ebm.recordings.table_read import read_table

    return read_table(path, fs, leads)


def _at_one_rate(path: Path, source: Source, leads: list[int], asked: bool) -> list[int]:
    fastest = max(source.channels[n].per_frame for n in leads)
    slower = [source.channels[n].name for n in leads if source.channels[n].per_frame != fastest]
    if slower and asked:
        raise InputError(
            f"{path}: those leads have different rates. Give --lead for one at a time."
        )
    if slower:
        source.notes.append(
            f"{', '.join(slower)}: at a lower rate than the other leads, so left as it is; "
            "fill it in a second run with --lead"
        )
    return [n for n in leads if source.channels[n].per_frame == fastest]


def _recording(path: Path, source: Source, fs: float) -> Recording:
    channels = [source.channels[n] for n in source.leads]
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
        from_an_adc = source.format == "wfdb" and not channel.is_lead
        mark_suspects(channel, fs, invalid_at_rail=from_an_adc)
        source.lacking.append(nan_spans(channel.values))
        for mark in channel.marks:
            (filled if mark.status in FILLED else suspect)[mark.start : mark.stop, lead] = True
    units = tuple(names.standard_unit(channel.unit) for channel in channels)
    return Recording(signal, fs, tuple(c.name for c in channels), units, filled, suspect, source)

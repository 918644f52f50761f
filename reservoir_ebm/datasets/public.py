"""The data sets that need no files of the user's: the embedded ECG, and PhysioNet's NSRDB."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import is_zipfile

import numpy as np
import platformdirs

from reservoir_ebm.core.atomic import atomic
from reservoir_ebm.datasets.segments import Segment
from reservoir_ebm.errors import InputError

if TYPE_CHECKING:
    import wfdb

NSRDB = "nsrdb/1.0.0"


def demo(*, seconds: float | None = None) -> list[Segment]:
    """Five minutes of MIT-BIH record 208, which come with sleepecg."""
    import sleepecg  # it and wfdb are slow to import, and `check` has no use for them

    signal, fs = sleepecg.get_toy_ecg()
    return [Segment("208", "208", signal[: round(seconds * fs) if seconds else None, None], fs)]


def nsrdb(
    *,
    records: Sequence[int | str],
    lead: int = 0,
    start_s: float = 0.0,
    seconds: float = 500.0,
    cache: str | None = None,
    url: str = "https://physionet.org/files/",
) -> list[Segment]:
    """A stretch of each record. Only that stretch is fetched, and only once."""
    folder = Path(cache).expanduser() if cache else platformdirs.user_cache_path("reservoir_ebm")
    segments = []
    for name in map(str, [records] if isinstance(records, int | str) else records):
        path = folder / "nsrdb" / f"{name}-{lead}-{start_s:g}-{seconds:g}.npz"
        if not is_zipfile(path):  # absent, or cut short
            record = _fetch(name, lead, start_s, seconds, url)
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic(path) as part:
                np.savez(part, signal=record.p_signal, fs=record.fs)
        with np.load(path) as stored:
            segments.append(
                Segment(name, name, stored["signal"], float(stored["fs"]), "mV", start_s)
            )
    return segments


def _fetch(name: str, lead: int, start_s: float, seconds: float, url: str) -> "wfdb.Record":
    import wfdb

    before = wfdb.io.download.config.db_index_url
    wfdb.set_db_index_url(url)
    try:
        header = wfdb.rdheader(name, pn_dir=NSRDB)
        if lead not in range(header.n_sig):
            raise InputError(f"NSRDB record {name} has no lead {lead!r}; it has {header.n_sig}")
        first, last = round(start_s * header.fs), round((start_s + seconds) * header.fs)
        if first >= header.sig_len:
            raise InputError(f"NSRDB record {name} is too short: it ends before {start_s:g} s")
        return wfdb.rdrecord(name, first, min(last, header.sig_len), [lead], pn_dir=NSRDB)
    except OSError as error:
        raise InputError(_cause(name, url, error)) from error
    finally:
        wfdb.set_db_index_url(before)


def _cause(name: str, url: str, error: BaseException) -> str:
    """wfdb reports a failed connection as a missing file; the status tells the two apart."""
    reason: BaseException | None = error
    while reason is not None:
        if 404 in (getattr(reason, "status", None), getattr(reason, "status_code", None)):
            return f"NSRDB has no record {name} at {url}"
        reason = reason.__cause__ or reason.__context__
    return (
        f"NSRDB record {name} is not cached, and {url} cannot be reached: are you offline? "
        "Use data=demo, or data=wfdb data.records=PATH for files that you have"
    )

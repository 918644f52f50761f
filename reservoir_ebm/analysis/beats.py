"""From a table of beats, as it was found or as a user left it, to plain arrays in seconds."""

import json
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from reservoir_ebm.beats.counting import both_ends, is_ectopic, is_nn
from reservoir_ebm.core.arrays import Array, Mask
from reservoir_ebm.core.spans import covered
from reservoir_ebm.errors import InputError
from reservoir_ebm.signals.kind import USUAL_INTERVAL_S

Source = Literal["ecg", "pulse", "list"]

CHANCES = ("p_normal", "p_interval", "p_af")
COLUMNS = (
    "time_s",
    "filled",
    "ectopic",
    "doubt_s",
    "rr_ms",
    "nn",
    "doubt_beats",
    *CHANCES,
    "clean",
    "pulse",
)
UNCHANGED_S = 0.0011  # an interval may differ so much from its `rr_ms`, if times were rounded to ms
LONGEST_PAUSE_S = 6.0  # where no signal shows it, a longer interval is taken for lost beats
LATE = 0.1  # the share of a list, counted from 0, after which its first beat is its start


@dataclass(frozen=True)
class Beats:
    """A table's `COLUMNS` and spans. The recording lasts from `start_s` to `stop_s`."""

    times: Array
    intervals: Array
    seen: Mask
    nn: Mask
    clean: Mask
    doubts: Array
    count_doubts: Array
    normal: Array
    trusted: Array
    atrial_fibrillation: Array
    source: Source
    lead: int | None
    start_s: float
    stop_s: float
    unmeasured: Array
    breaks: Array
    fibrillating: Array

    @classmethod
    def of(cls, given: pd.DataFrame | ArrayLike) -> "Beats":
        """The times outweigh the other columns, and a flag outweighs the chance that it came from.

        What a table lacks, or an edit made stale, is judged by the model from the intervals alone.
        """
        columns = _columns(given)
        times = columns["time_s"]
        intervals, changed, added, moved = _edits(columns)
        seen = (columns["filled"] != 1) | moved
        clean = (columns["clean"] != 0) | changed
        stored = np.array([columns[name] for name in CHANCES])
        stale = np.array([changed, changed, moved]) | np.isnan(stored)
        normal, trusted, fibrillation = np.where(stale, _judged(intervals, stale), stored)
        before = np.where(np.isnan(stored[:2]), [normal, trusted], stored[:2])
        ectopic, counts = _overrulings(columns, *before)
        ectopic[moved & np.isnan(stored[0])], counts[changed] = np.nan, np.nan
        normal = np.where(np.isnan(ectopic), normal, 1 - ectopic)
        trusted = np.where(np.isnan(counts), trusted, counts)
        nn = is_nn(seen, normal, trusted, clean) | (counts == 1)
        nn &= both_ends(~is_ectopic(seen, normal)) & ~np.isnan(intervals)

        listed = np.isnan(columns["doubt_s"]).sum() > len(times) / 2
        source: Source = "pulse" if (columns["pulse"] == 1).any() else "list" if listed else "ecg"
        doubts = np.where(added | moved, np.nan, columns["doubt_s"])
        count_doubts = np.where(changed, 0, np.nan_to_num(columns["doubt_beats"]))
        whole = _of_the_recording(given, times) or _of_the_list(times, intervals, seen)
        chances = normal, trusted, fibrillation
        return cls(
            times, intervals, seen, nn, clean, doubts, count_doubts, *chances, source, **whole
        )

    @cached_property
    def ectopic(self) -> Mask:
        return is_ectopic(self.seen, self.normal)

    def between(self, start_s: float, stop_s: float) -> "Beats":
        """Those beats, less the interval that ends in the first. The spans stay as they are."""
        part = slice(*self.times.searchsorted([start_s, stop_s + (stop_s >= self.stop_s)]))
        kept = self._taking(part)
        later = np.arange(len(kept.times)) > 0
        return replace(kept, intervals=np.where(later, kept.intervals, np.nan), nn=kept.nn & later)

    def without(self, spans: Array) -> "Beats":
        """With no beat or interval in any of some `(start, stop)`."""
        before = np.r_[-np.inf, self.times[:-1]][: len(self.times)]
        starts, stops = np.sort(spans, 0).T
        cut = starts.searchsorted(self.times, "right") > stops.searchsorted(before, "right")
        intervals = np.where(cut, np.nan, self.intervals)
        kept = replace(self, intervals=intervals, nn=self.nn & ~cut, trusted=self.trusted * ~cut)
        kept = kept._taking(~covered(spans, self.times))
        whole = _of_the_list(kept.times, kept.intervals, kept.seen)
        whole.update(start_s=self.start_s, stop_s=self.stop_s)
        return replace(kept, **whole)

    def table(self) -> pd.DataFrame:
        values = [self.times, ~self.seen, self.ectopic, self.doubts, 1000 * self.intervals, self.nn]
        values += [self.count_doubts, self.normal, self.trusted, self.atrial_fibrillation]
        return pd.DataFrame(
            dict(zip(COLUMNS, [*values, self.clean, self.source == "pulse"], strict=True))
        )

    def _taking(self, rows: slice | Mask) -> "Beats":
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{name: v[rows] for name, v in given.items() if np.ndim(v) == 1})


def _columns(given: pd.DataFrame | ArrayLike) -> dict[str, Array]:
    """Each of the `COLUMNS` in the order of time, with NaN where it says nothing."""
    if not isinstance(given, pd.DataFrame):
        if np.ndim(given) != 1:
            raise InputError("give a table of beats, or their times in seconds as one array")
        given = pd.DataFrame({"time_s": given})
        if not given["time_s"].dropna().is_monotonic_increasing:
            raise InputError(
                "the times of beats must rise; if these are intervals, give their cumsum"
            )
    if "time_s" not in given:
        raise InputError("a table of beats needs the column time_s")
    try:
        values = given.reindex(columns=COLUMNS).to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"beats are given by numbers, and by True or False ({error})") from error
    values = values[np.isfinite(values[:, 0])]
    times, first = np.unique(values[:, 0], return_index=True)
    if len(times) < len(values) / 2:
        raise InputError(
            "most times of beats are the same; if they are intervals, give their cumsum"
        )
    usual = np.median(np.diff(times)) if len(times) > 2 and "rr_ms" not in given else 1
    if not USUAL_INTERVAL_S[0] < usual < USUAL_INTERVAL_S[1]:
        raise InputError(f"beats are timed in seconds, but these are {usual:g} apart")
    return dict(zip(COLUMNS, values[first].T, strict=True))


def _edits(columns: dict[str, Array]) -> tuple[Array, Mask, Mask, Mask]:
    """The intervals, and those not as the table states; the beats that were added, and moved.

    An empty `rr_ms` is a break, unless one of its two rows was added.
    """
    apart, stated = np.diff(columns["time_s"], prepend=np.nan), columns["rr_ms"] / 1000
    is_listed = np.isnan(columns["p_interval"]).all()
    added = np.isnan(stated) & np.isnan(columns["nn" if is_listed else "p_interval"])
    broken = np.isnan(stated) & both_ends(~added)
    changed = ~broken & ~(np.abs(apart - stated) < UNCHANGED_S) & ~np.isnan(apart)
    moved = changed & np.roll(changed, -1) & (2 * changed.sum() < len(changed))
    broken |= changed & (apart > LONGEST_PAUSE_S)
    return np.where(broken, np.nan, apart), changed, added, moved


def _overrulings(columns: dict[str, Array], normal: Array, trusted: Array) -> tuple[Array, Array]:
    """The flags `ectopic` and `nn` where these chances would not have given them; else NaN."""
    seen, ectopic, nn = columns["filled"] != 1, columns["ectopic"], columns["nn"]
    would_count = is_nn(
        seen | (nn == 1) | np.roll(nn == 1, -1), normal, trusted, columns["clean"] != 0
    )
    return (
        np.where(ectopic == is_ectopic(seen, normal), np.nan, ectopic),
        np.where(nn == would_count, np.nan, nn),
    )


def _judged(intervals: Array, needed: Mask) -> Array:
    if not needed.any():
        return np.zeros(needed.shape)
    from reservoir_ebm.beats.table import judged  # it brings PyTorch

    return judged(intervals)


def _of_the_recording(given: pd.DataFrame | ArrayLike, times: Array) -> dict[str, Any] | None:
    """What `find_beats` said of the whole, unless the table was cut or shifted since."""
    whole = json.loads(getattr(given, "attrs", {}).get("recording", "{}"))
    if whole.pop("ends", None) != [*times[:1], *times[-1:]]:
        return None
    known = {"lead": whole.pop("lead"), "start_s": 0.0, "stop_s": whole.pop("seconds")}
    return known | {name: np.reshape(spans, (-1, 2)) for name, spans in whole.items()}


def _of_the_list(times: Array, intervals: Array, seen: Mask) -> dict[str, Any]:
    """The same, from the beats alone. It starts at 0 if they begin about then."""
    first_s, stop_s = times[[0, -1]] if len(times) else (0, 0)
    start_s = 0 if 0 <= first_s <= max(LONGEST_PAUSE_S, LATE * stop_s) else first_s
    spans = np.c_[np.r_[start_s, times[:-1]][: len(times)], times]
    broken = np.isnan(intervals)
    return {
        "lead": None,
        "start_s": float(start_s),
        "stop_s": float(stop_s),
        "unmeasured": spans[broken | ~both_ends(seen)],
        "breaks": spans[broken],
        "fibrillating": spans[:0],
    }

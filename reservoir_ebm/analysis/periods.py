"""The stretches of a recording that get a row: the whole, its conditions, or windows of those."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from reservoir_ebm.core.validation import check_float
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.contents import OWN_TEXTS
from reservoir_ebm.recordings.events import Event, read_events
from reservoir_ebm.recordings.marked import says_damage

Events: TypeAlias = (
    str | Path | pd.DataFrame | Mapping[str, Sequence[float]] | Iterable[Sequence[Any]] | None
)

SHORTEST_WINDOW_S = 10.0


def check_window(window_s: float | None) -> None:
    if window_s is not None and not SHORTEST_WINDOW_S <= check_float("window_s", window_s) < np.inf:
        raise InputError(f"a window must last {SHORTEST_WINDOW_S:g} s or more, not {window_s:g}")


def windows(period: Event, window_s: float | None) -> list[Event]:
    """The last may be shorter."""
    start_s, stop_s, label = period
    count = math.ceil((stop_s - start_s) / window_s - 1e-6) if window_s else 1
    starts = [start_s + n * (window_s or 0) for n in range(max(count, 1))]
    return [Event(*span, label) for span in zip(starts, [*starts[1:], stop_s], strict=True)]


def conditions(events: Iterable[Event]) -> list[Event]:
    """In the order of time: those that last, and are no marks of damage."""
    lasting = (event for event in events if -np.inf < event.start_s < event.stop_s < np.inf)
    labelled = (event._replace(label=event.label or "") for event in lasting)
    return sorted(
        {
            e
            for e in labelled
            if not (says_damage(str(e.label)) or str(e.label).startswith(OWN_TEXTS))
        }
    )


def given_conditions(events: Events) -> list[Event]:
    """From a file or its table, `{name: (start, stop)}` or `(start, stop, name)`."""
    if isinstance(events, pd.DataFrame):
        with TemporaryDirectory() as folder:
            events.to_csv(path := Path(folder, "events"), sep="\t", index=False)
            return given_conditions(path)
    if isinstance(events, str | Path):
        by_recording = read_events(Path(events).expanduser(), math.nan)
        if len(by_recording) > 1:
            raise InputError("the events are of several recordings; give the rows of this one")
        rows: Iterable[Sequence[Any]] = next(iter(by_recording.values()), [])
    elif isinstance(events, Mapping):
        rows = [(*span, name) for name, span in events.items()]
    else:
        rows = events or []
    try:
        found = conditions(
            Event(float(a), float(b), *(str(n or "") for n in name)) for a, b, *name in rows
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"an event is (start_s, stop_s, condition) ({error})") from error
    if not found:
        raise InputError("no event is a condition: each lasts no time, or marks damage")
    return found

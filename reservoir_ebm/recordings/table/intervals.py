"""Telling a table of intervals between beats from a table of samples."""

from pathlib import Path

import numpy as np

from reservoir_ebm.recordings.leads import NothingToFillError, is_flag
from reservoir_ebm.recordings.table.cells import Cells
from reservoir_ebm.signals.kind import USUAL_INTERVAL_S
from reservoir_ebm.signals.kinds import says_about_a_signal, says_time, says_wave
from reservoir_ebm.signals.units import SECONDS
from reservoir_ebm.signals.words import has_word

_INTERVALS = r"rr[is]?|r r|nni?|ibis?|ppi?|rrintervals?|inter ?beat|intervall?[se]?|heart period"
LOOKED_AT, SAME = 200, 0.01  # rows; and the share by which a step in time may miss its interval


def says_intervals(name: str) -> bool:
    return has_word(_INTERVALS, name) and not has_word(r"time(?:stamp)?s?|count|sampl\w*", name)


def refuse_intervals(path: Path, columns: list[Cells]) -> None:
    """Known by a heading, or else by values that are the steps of the time beside them."""
    numeric = [cells for cells in columns if cells.count]
    named = any(says_intervals(cells.name) for cells in numeric)
    others = [cells for cells in numeric if not _is_of_a_list(cells)]
    if any(says_wave(cells.name, cells.unit) for cells in numeric):
        return
    if (named and (not others or _is_ours(columns))) or (
        len(numeric) == 2 and _are_steps(*numeric)
    ):
        raise NothingToFillError(
            f"{path} is a list of beats or of the intervals between them, not a waveform. "
            "`hrv --intervals` reads it."
        )


def _is_of_a_list(cells: Cells) -> bool:
    name, is_time = cells.name, says_time(cells.name) or cells.unit in SECONDS
    return is_time or says_intervals(name) or says_about_a_signal(name) or is_flag(cells.values)


def _is_ours(columns: list[Cells]) -> bool:
    return {"time_s", "rr_ms", "nn"} <= {cells.heading.lower() for cells in columns}


def _are_steps(times: Cells, values: Cells) -> bool:
    steps, ends = np.diff(times.values[:LOOKED_AT]), values.values[1:LOOKED_AT]
    return any(
        2 * np.count_nonzero(np.abs(steps * scale - ends) < SAME * ends) > np.isfinite(steps).sum()
        for scale in (1, 1000)
    ) and bool(np.nanmedian(steps) > USUAL_INTERVAL_S[0] and np.nanstd(ends) > 0)

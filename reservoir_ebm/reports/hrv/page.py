"""The rows of `hrv` as a table, and as one offline page with the least sure recordings first."""

import math
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from itertools import groupby

import numpy as np

from reservoir_ebm.analysis import spectrum
from reservoir_ebm.analysis.hrv import ENDS
from reservoir_ebm.reports import cohort
from reservoir_ebm.reports.cohort import Row
from reservoir_ebm.reports.hrv import pictures
from reservoir_ebm.reports.pages import render

PICTURES = "pictures"  # the key under which a recording's first row carries them
MOST_ROWS = 100  # of one recording; the rest are left to the table
SHOWN = {
    "heart_rate_bpm": "Heart rate (bpm)",
    "mean_nn_ms": "Mean NN (ms)",
    "sdnn_ms": "SDNN (ms)",
    "rmssd_ms": "RMSSD (ms)",
    "pnn50_percent": "pNN50 (%)",
    "lf_ms2": "LF (ms²)",
    "hf_ms2": "HF (ms²)",
    "lf_hf": "LF/HF",
}


def render_table(rows: Sequence[Row]) -> str:
    return cohort.render_table([{k: v for k, v in row.items() if k != PICTURES} for row in rows])


def render_page(rows: Sequence[Row], command: Mapping[str, object]) -> str:
    """`command` is for the methods: `window_s`, `has_events`, `has_marks`, `from_lists`."""
    done = [row for row in rows if not row["failure"]]
    recordings = [list(group) for _, group in groupby(done, lambda row: row["recording"])]
    recordings.sort(key=lambda some: (_reliable(some) / len(some), _counted(some)))
    drawn = [some[0][PICTURES] for some in recordings]
    return render(
        "hrv",
        **command,
        version=version("reservoir-ebm"),
        recordings=recordings,
        rows=done,
        all_rows=rows,
        shown=SHOWN,
        most_rows=MOST_ROWS,
        sources={picture["source"] for picture in drawn},
        rates=sorted({round(picture["fs"]) for picture in drawn if "fs" in picture}),
        sizes=pictures,
        spectrum=spectrum,
        figure=_figure,
        reliable=_reliable,
        counted=_counted,
    )


def _reliable(rows: Sequence[Row]) -> int:
    return sum(row["verdict"] == "reliable" for row in rows)


def _counted(rows: Sequence[Row]) -> float:
    """The median percentage of the intervals."""
    return 100 * float(np.median([row["nn_share"] for row in rows]))


def _figure(row: Row, key: str) -> list[str]:
    """The value and its bounds, or nothing."""
    value = row[key]
    digits = {"heart_rate_bpm": 1, "lf_hf": 2}.get(key, int(value < 100))
    ends = () if math.isnan(value) else ENDS
    return [f"{row[key + end]:,.{digits}f}" for end in ends]

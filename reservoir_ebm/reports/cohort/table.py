"""A row for each recording: how long it is, and what became of its seconds."""

import csv
import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from reservoir_ebm.core.export import as_text
from reservoir_ebm.imputation.gap_report import GapReport
from reservoir_ebm.recordings.contents import FILL_STATUSES, SUSPECT_STATUSES

Row = dict[str, Any]

CAUSES = ("missing", *SUSPECT_STATUSES)
VERDICTS = (*FILL_STATUSES, "left_open", "kept")


def account_of(*reports: GapReport) -> Row:
    """Of one file, from a report for each of its rates. Seconds are summed over its leads."""
    seconds = dict.fromkeys((*CAUSES, *VERDICTS), 0.0)
    whole = earlier = 0.0
    for report in reports:
        recording = report.recording
        whole += recording.signal.size / recording.fs
        earlier += np.count_nonzero(recording.filled) / recording.fs
        for finding in report.findings:
            for key in (finding.cause, finding.verdict):
                seconds[key] += (finding.stop - finding.start) / recording.fs
    lost = earlier + sum(seconds[verdict] for verdict in VERDICTS)
    first = reports[0].recording
    return {
        "length_s": round(len(first.signal) / first.fs, 3),
        "leads": sum(len(report.recording.leads) for report in reports),
        "measured_share": round(float(max(1 - lost / whole, 0)), 6),
        **{f"{key}_s": round(float(value), 3) for key, value in seconds.items()},
        "earlier_fills_s": round(float(earlier), 3),
    }


def columns_of(rows: Sequence[Row]) -> list[str]:
    """Those of any row, with the failure last."""
    return sorted(dict.fromkeys(key for row in rows for key in row), key="failure".__eq__)


def render_table(rows: Sequence[Row]) -> str:
    """As CSV, with an empty cell where there is no figure."""
    text = io.StringIO()
    writer = csv.DictWriter(text, columns_of(rows), lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return as_text(value)
    return None if isinstance(value, float) and math.isnan(value) else value

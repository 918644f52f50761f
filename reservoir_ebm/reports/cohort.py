"""A run over many recordings: what became of each one's seconds, as a table and as a page."""

import csv
import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from reservoir_ebm.core.export import as_text
from reservoir_ebm.imputation.drawing import COLOURS
from reservoir_ebm.imputation.gap_report import GapReport
from reservoir_ebm.recordings.contents import FILL_STATUSES, SUSPECT_STATUSES
from reservoir_ebm.reports.pages import render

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


def _columns(rows: Sequence[Row]) -> list[str]:
    """Those of any row, with the failure last."""
    return sorted(dict.fromkeys(key for row in rows for key in row), key="failure".__eq__)


def render_table(rows: Sequence[Row]) -> str:
    """As CSV, with an empty cell where there is no figure."""
    text = io.StringIO()
    writer = csv.DictWriter(text, _columns(rows), lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def render_cohort(rows: Sequence[Row]) -> str:
    """One offline page, least measured first. Columns of zeros are left to the table."""
    done = [row for row in rows if not row["failure"]]
    done.sort(key=lambda row: row.get("measured_share") or 0)
    keys = [key for key in _columns(done)[2:] if key != "report"]
    return render(
        "cohort",
        rows=rows,
        done=done,
        columns=[key for key in keys if any(row.get(key) for row in done)],
        hours=sum(row.get("length_s", 0) for row in done) / 3600,
        colours={verdict: COLOURS[verdict] for verdict in VERDICTS},
        cell=_figure,
        heading=_heading,
        shares=_shares,
    )


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return as_text(value)
    return None if isinstance(value, float) and math.isnan(value) else value


def _shares(row: Row) -> dict[str, float]:
    """The percentage of a recording that has each verdict."""
    whole = row.get("length_s", 0) * row.get("leads", 1)
    return {name: 100 * row[f"{name}_s"] / whole for name in VERDICTS if row.get(f"{name}_s")}


def _heading(key: str) -> str:
    return key.removesuffix("_s").replace("_", " ") + " (s)" * key.endswith("_s")


def _figure(value: float | None) -> str:
    if not value:
        return ""
    digits = 0 if isinstance(value, int) or value >= 100 else 1 if value > 1 else 3
    return f"{value:,.{digits}f}"

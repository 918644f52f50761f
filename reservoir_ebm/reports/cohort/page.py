"""A cohort's rows as one offline HTML page, with the recordings that need a look first."""

import math
from collections.abc import Sequence
from importlib.resources import files

import jinja2

from reservoir_ebm.imputation.drawing import COLOURS
from reservoir_ebm.reports.cohort.table import CAUSES, VERDICTS, Row, columns_of

BOUNDS = ("_lower", "_upper")
ACCOUNT = {"leads", "earlier_fills_s", *(f"{key}_s" for key in (*CAUSES, *VERDICTS))}
UNITS = {"s": "s", "ms": "ms", "ms2": "ms²", "bpm": "bpm", "percent": "%"}
NAMES = {
    "sdnn": "SDNN",
    "rmssd": "RMSSD",
    "pnn50": "pNN50",
    "lf": "LF",
    "hf": "HF",
    "lf_hf": "LF/HF",
}


def render_page(rows: Sequence[Row]) -> str:
    """A figure has its interval below it, and a row its `reason`.

    Left to the table are columns that are 0 or empty throughout, and beside figures the `ACCOUNT`.
    """
    done = [row for row in rows if not row["failure"]]
    done.sort(key=lambda row: row.get("measured_share") or 0)
    keys = columns_of(done)[2:]
    bounds = {key for key in keys if key.endswith(BOUNDS)}
    left = {"reason", *bounds, *(ACCOUNT if bounds else ())}
    columns = [key for key in keys if key not in left and any(_cell(row, key) for row in done)]
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(cell=_cell, heading=_heading, shares=_shares)
    template = (files(__package__) / "templates" / "cohort.html.jinja").read_text("utf-8")
    return environment.from_string(template).render(
        done=done,
        undone=sorted((row for row in rows if row["failure"]), key=lambda row: row["status"]),
        columns=columns,
        has_figures=bool(bounds),
        hours=sum(row.get("length_s", 0) for row in done) / 3600,
        colours={verdict: COLOURS[verdict] for verdict in VERDICTS},
    )


def _shares(row: Row) -> dict[str, float]:
    """The percentage of a recording that has each verdict."""
    whole = row.get("length_s", 0) * row.get("leads", 1)
    return {each: 100 * row[f"{each}_s"] / whole for each in VERDICTS if row.get(f"{each}_s")}


def _heading(key: str) -> str:
    name, _, unit = key.rpartition("_")
    name, unit = (name, f" ({UNITS[unit]})") if unit in UNITS else (key, "")
    return NAMES.get(name, name.replace("_", " ")) + unit


def _cell(row: Row, key: str) -> list[str]:
    """Its lines: the value, and any interval. A count of nothing has none."""
    value = row.get(key)
    bounds = [row[key + end] for end in BOUNDS if key + end in row]
    if not isinstance(value, float):
        return [str(value)] if value else []
    if math.isnan(value) or not (value or bounds):
        return []
    digits = 0 if value >= 100 else 1 if value > 1 or not value else 3
    first, *ends = (f"{each:,.{digits}f}" for each in (value, *bounds))
    return [first, "\N{EN DASH}".join(ends)] if ends else [first]

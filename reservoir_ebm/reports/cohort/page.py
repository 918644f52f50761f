"""A cohort's rows as one offline HTML page, with the recordings that need a look first."""

import math
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import jinja2

from reservoir_ebm.imputation.plot import COLOURS
from reservoir_ebm.reports.cohort.table import VERDICTS, Row, columns_of


def render_page(rows: Sequence[Row]) -> str:
    """A column that is 0 or empty for every recording is left to the table."""
    done = [row for row in rows if not row["failure"]]
    done.sort(key=lambda row: row.get("measured_share") or 0)
    columns = [key for key in columns_of(done)[2:] if any(_shown(row.get(key)) for row in done)]
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(shown=_shown, shares=_shares)
    template = (files(__package__) / "templates" / "cohort.html.jinja").read_text("utf-8")
    return environment.from_string(template).render(
        done=done,
        undone=sorted((row for row in rows if row["failure"]), key=lambda row: row["status"]),
        columns=columns,
        hours=sum(row.get("length_s", 0) for row in done) / 3600,
        colours={verdict: COLOURS[verdict] for verdict in VERDICTS},
    )


def _shares(row: Row) -> dict[str, float]:
    """The percentage of a recording that has each verdict."""
    whole = row.get("length_s", 0) * row.get("leads", 1)
    return {each: 100 * row[f"{each}_s"] / whole for each in VERDICTS if row.get(f"{each}_s")}


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) or not value else f"{value:,.{3 if abs(value) <= 1 else 1}f}"
    return str(value or "")

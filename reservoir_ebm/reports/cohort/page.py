"""A cohort's rows as one offline HTML page, with the recordings that need a look first."""

from collections.abc import Sequence

import jinja2

from reservoir_ebm.imputation.drawing import COLOURS
from reservoir_ebm.reports.cohort.table import VERDICTS, Row, columns_of


def render_page(rows: Sequence[Row]) -> str:
    """A recording links to its `report`. Columns that are 0 throughout are left to the table."""
    done = [row for row in rows if not row["failure"]]
    done.sort(key=lambda row: row.get("measured_share") or 0)
    keys = [key for key in columns_of(done)[2:] if key != "report"]
    return (
        environment()
        .get_template("cohort/templates/cohort.html.jinja")
        .render(
            {"cell": _cell, "heading": _heading, "shares": _shares},
            done=done,
            undone=undone(rows),
            columns=[key for key in keys if any(row.get(key) for row in done)],
            hours=sum(row.get("length_s", 0) for row in done) / 3600,
            colours={verdict: COLOURS[verdict] for verdict in VERDICTS},
        )
    )


def environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader("reservoir_ebm", "reports")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)


def undone(rows: Sequence[Row]) -> list[Row]:
    return sorted((row for row in rows if row["failure"]), key=lambda row: row["status"])


def _shares(row: Row) -> dict[str, float]:
    """The percentage of a recording that has each verdict."""
    whole = row.get("length_s", 0) * row.get("leads", 1)
    return {name: 100 * row[f"{name}_s"] / whole for name in VERDICTS if row.get(f"{name}_s")}


def _heading(key: str) -> str:
    return key.removesuffix("_s").replace("_", " ") + " (s)" * key.endswith("_s")


def _cell(value: float | None) -> str:
    if not value:
        return ""
    digits = 0 if isinstance(value, int) or value >= 100 else 1 if value > 1 else 3
    return f"{value:,.{digits}f}"

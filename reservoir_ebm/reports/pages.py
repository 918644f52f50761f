"""What the pages share: their templates, and lines as SVG paths."""

from typing import Any

import numpy as np

from reservoir_ebm.core.arrays import Signal
from reservoir_ebm.core.spans import spans_of


def render(template: str, **values: Any) -> str:
    """A file of `templates/`. All text is escaped."""
    import jinja2  # a fill with no page does not wait for it

    loader = jinja2.PackageLoader(__package__)
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return pages.get_template(f"{template}.html.jinja").render(values)


def path(x: Signal, y: Signal) -> str:
    """Broken where there is no value."""
    return "".join(polyline(x[run], y[run]) for run in _runs(y))


def band(x: Signal, lower: Signal, upper: Signal) -> str:
    return "".join(
        polyline(np.r_[x[run], x[run][::-1]], np.r_[lower[run], upper[run][::-1]]) + "z"
        for run in _runs(lower + upper)
    )


def polyline(x: Signal, y: Signal) -> str:
    """In whole steps from each point to the next, which are the shortest to write."""
    corners = np.rint(np.column_stack([x, y])).astype(int)
    moves = " ".join(map(str, np.diff(corners, axis=0).ravel().tolist())).replace(" -", "-")
    return f"M{corners[0, 0]} {corners[0, 1]}l{moves or '1 0'}"


def _runs(y: Signal) -> list[slice]:
    return [slice(start, stop) for start, stop in spans_of(np.isfinite(y)).tolist()]

"""Values on their way out to other programs: strict JSON, and cells that stay text."""

import json
import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

FORMULA = re.compile(r"^(?=[=+\-@\t\r])")


def to_json(contents: Any) -> str:
    """Strict JSON, with null for each number that is not finite."""
    return json.dumps(_finite(contents), indent=1, allow_nan=False) + "\n"


def as_text(cell: str) -> str:
    """With a quote in front, if a spreadsheet would take it for a formula."""
    return FORMULA.sub("'", cell)


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    """Text that a spreadsheet would take for a formula gets a quote in front."""
    table.replace(FORMULA, "'", regex=True).to_csv(path, index=False, float_format="%.7g")


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

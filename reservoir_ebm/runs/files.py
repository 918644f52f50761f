"""What the trainer, which writes a run's folder, and the report, which reads it, agree on."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
FAILURE = "error.txt"
PLAN = "jobs.json"


def flat(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """`{"a": {"b": 1}}` becomes `{"a.b": 1}`."""
    keys: dict[str, Any] = {}
    for key, value in config.items():
        keys |= flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return keys


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    """Text that a spreadsheet would take for a formula gets a quote in front."""
    safe = table.replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
    safe.to_csv(path, index=False, float_format="%.7g")

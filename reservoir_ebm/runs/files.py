"""The files of a run's folder, for the trainer that writes them and the report that reads them."""

import json
from pathlib import Path
from typing import Any, cast

from reservoir_ebm.core.atomic import atomic
from reservoir_ebm.core.export import to_json
from reservoir_ebm.errors import InputError

FORMAT = 1
RUN = "run.json"  # written at the start
METRICS = "metrics.json"  # written last, so it marks a finished run
BEST, LAST = "checkpoints/best.ckpt", "checkpoints/last.ckpt"
FAILURE = "error.txt"
JOBS = "jobs.json"  # in a sweep's folder
# What a model is compared with, and the column of each. Runs before 0.3.0 lack the last two.
BASELINES = {
    "straight line": "mae_linear",
    "AR(2)": "mae_ar2",
    "template": "mae_template",
    "before training": "mae_untrained",
}


def write_json(path: Path, contents: dict[str, Any]) -> None:
    with atomic(path) as part:
        part.write_text(to_json({"format": FORMAT} | contents), "utf-8")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return cast(dict[str, Any], json.loads(path.read_text("utf-8")))
    except ValueError as error:
        raise InputError(f"{path} is damaged; delete it, or use a new folder") from error


def cause_of_failure(folder: Path) -> str:
    return (folder / FAILURE).read_text("utf-8").partition("\n")[0]

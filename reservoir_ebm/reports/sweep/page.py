"""Writing a study's report: one page that needs no other file, and its tables and pictures."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from reservoir_ebm.core.export import write_csv
from reservoir_ebm.reports.pages import render
from reservoir_ebm.reports.sweep import figures
from reservoir_ebm.reports.sweep.figures import in_unit
from reservoir_ebm.reports.sweep.report import Study, Task, interval
from reservoir_ebm.reports.sweep.settings import Setting, is_number
from reservoir_ebm.reports.sweep.tables import mean_error

MOST_DRAWN = 6  # settings in one picture of fills or of reservoirs
PICTURES = ("errors_gap*.png", "trends_gap*.png", "figure[123]_*.png")
TABLE_3 = r"^(gap|setting|n|(spearman|auroc).*)$"


def write_report(study: Study) -> Path:
    """Into the sweep's `report` folder, or `report_validation`. Returns the page's path."""
    folder = study.folder / ("report" if study.stage == "test" else "report_validation")
    folder.mkdir(exist_ok=True)
    for stale in [path for pattern in PICTURES for path in folder.glob(pattern)]:
        stale.unlink()
    summary = pd.concat(task.summary for task in study.tasks)
    for name, table in {
        "summary": summary,
        "differences": pd.concat(task.differences for task in study.tasks),
        "table2": pd.concat(task.tests for task in study.tasks),
        "table3": summary.filter(regex=TABLE_3),
        "missing": pd.DataFrame(study.problems.items(), columns=["job", "problem"]),
    }.items():
        write_csv(table, folder / f"{name}.csv")
    pictures = {}
    with matplotlib.rc_context(figures.STYLE):
        for key, name, figure in _pictures(study):
            figure.savefig(path := folder / f"{name}.png")
            pictures[key] = b64encode(path.read_bytes()).decode()
    page = render("study", study=study, pictures=pictures, interval=interval, in_unit=in_unit)
    (folder / "report.html").write_text(page, "utf-8")
    return folder / "report.html"


def _pictures(study: Study) -> Iterator[tuple[Any, str, Figure]]:
    gaps = [task.gap for task in study.tasks]
    for at, task in enumerate(study.tasks):
        end = f"gap{task.gap}" + (f"_{at}" if gaps.count(task.gap) > 1 else "")
        yield ("errors", at), f"errors_{end}", figures.errors(task.rows, task.unit)
        yield ("fills", at), f"figure3_fills_{end}", figures.fills(_ends(task.settings))
        varied = _varied(task)
        if keys := [key for key in varied if len(set(filter(is_number, varied[key]))) > 2]:
            trends = figures.trends(task.summary, keys, list(varied), task.unit)
            yield ("trends", at), f"trends_{end}", trends
    sharing: dict[bytes, list[Setting]] = {}
    for setting in study.tasks[0].settings:
        sharing.setdefault(setting.runs[0].examples["states"].tobytes(), []).append(setting)
    distinct = [replace(group[0], label=_joint_label(group)) for group in sharing.values()]
    for name, spiking in (("figure1_lsm", True), ("figure2_esn", False)):
        if own := [each for each in distinct if each.runs[0].spiking == spiking]:
            yield name, name, figures.reservoirs(_ends(own))


def _joint_label(settings: Sequence[Setting]) -> str:
    first, *rest = (setting.label for setting in settings)
    return f"{first} and {len(rest)} more" if rest[1:] else " and ".join([first, *rest])


def _varied(task: Task) -> dict[str, list[Any]]:
    columns = {key: [each.values[key] for each in task.settings] for key in task.settings[0].values}
    return {key: column for key, column in columns.items() if len(set(map(repr, column))) > 1}


def _ends(settings: Sequence[Setting]) -> list[Setting]:
    """From best to worst, without the middle if there are many."""
    ranked = sorted(settings, key=mean_error)
    del ranked[MOST_DRAWN // 2 : -MOST_DRAWN // 2]
    return ranked

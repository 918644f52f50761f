"""`reservoir-ebm report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reservoir_ebm.cli.console import plain, print_table, stages

if TYPE_CHECKING:
    from reservoir_ebm.reports.sweep.report import Task


def report(
    folder: Annotated[
        Path, typer.Argument(metavar="SWEEP_DIR", help="The folder of a sweep, or of one run.")
    ],
    validation: Annotated[
        bool, typer.Option("--validation", help="Compare on validation data, not on test data.")
    ] = False,
) -> None:
    """Compare the runs of a sweep with each other and with the baselines.

    Prints the errors, and writes one HTML page, CSV tables and PNG figures under SWEEP_DIR.
    """
    with stages(folder.name) as begin:
        begin("Comparing")
        from reservoir_ebm.reports.sweep.page import write_report
        from reservoir_ebm.reports.sweep.report import read_study

        study = read_study(folder, validation=validation)
        begin("Drawing")
        page = write_report(study)
    for task in study.tasks:
        header, *rows = _table(task)
        print_table(header, rows)
        print()
    if any(task.summary.auroc_scale.notna().any() for task in study.tasks):
        print("AUROC is for finding hard windows; in brackets, by the signal's scale alone.")
    print(*study.notes(), sep="\n")
    for job, why in study.problems.items():
        print(plain(f"Not in the report: {job}: {why}"))
    print(f"Report: {plain(page)}")


def _table(task: "Task") -> list[list[str]]:
    from reservoir_ebm.reports.sweep.figures import in_unit
    from reservoir_ebm.reports.sweep.report import interval

    ratios = ["over the line's", "over the template's"]
    rows = [[task.title, in_unit("MAE", task.unit), *ratios, "before training", "AUROC"]]
    for _, row in task.rows.iterrows():
        auroc, of_scale = (interval(row, name)[:4] for name in ("auroc", "auroc_scale"))
        ranking = f"{auroc} ({of_scale})" if of_scale else auroc
        errors = (interval(row, name) for name in ("mae", "ratio", "ratio_template"))
        before = interval(row, "mae_untrained").partition(" ")[0]
        rows.append([row.setting, *errors, before, ranking])
    return rows

"""`reservoir-ebm check`."""

from typing import Annotated

import typer

from reservoir_ebm.cli import options


def check(
    inputs: options.Inputs,
    fs: options.Rate = None,
    lead: options.Leads = None,
    all_leads: options.AllLeads = False,
    kind: options.Kinds = None,
    model: options.ModelName = "default",
    imports: options.Imports = None,
    gaps: Annotated[
        int,
        typer.Option(min=1, max=1000, metavar="N", help="Stretches to hide, per lead and length."),
    ] = 30,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Picks the stretches.")] = 0,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
) -> None:
    """Can I trust this on my data? Hide stretches of a recording, fill them, and compare.

    Prints, by gap length, the model's mean absolute error, the error that it expected, the
    errors of three simple methods, and how much of the truth its 90% interval held.
    For several recordings it prints a row for each lead, and then the table of them all.
    Writes no file.
    """
    from reservoir_ebm.cli.checking import Checker, print_scores
    from reservoir_ebm.cli.cohort import Cohort
    from reservoir_ebm.cli.loading import Loader

    loader = Loader({"fs": fs, "leads": lead, "all_leads": all_leads, "kind": kind}, model, imports)
    cohort = Cohort.gather(inputs)
    outcomes = cohort.run(Checker(loader, gaps, seed), {}, force=False, jobs=jobs, cluster=cluster)
    print_scores([lead for outcome in outcomes for lead in outcome.rows], cohort.alone)
    cohort.conclude(outcomes, "checked")

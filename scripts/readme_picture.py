"""Draw the README's picture: two fills of held-out patients, each over the truth that was hidden.

    python scripts/readme_picture.py MITDB docs/images/fill.png

The gaps are those of `reservoir-ebm evaluate MITDB --scenario random-2`. Of each verdict's fills,
the one of median error is drawn, so neither is picked for its looks.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reservoir_ebm import load
from reservoir_ebm.core.gaps import Gap
from reservoir_ebm.datasets.segments import read_segments
from reservoir_ebm.evaluation.held_out import held_out
from reservoir_ebm.evaluation.scorecard import trials
from reservoir_ebm.evaluation.trial import Outcome
from reservoir_ebm.imputation.drawing import COLOURS, MEASURED

SCENARIO, START_S, SECONDS = "random-2", 300, 180
CONTEXT_S, TRUTH = 1.6, "#8b939d"


@dataclass(frozen=True)
class Case:
    record: str
    outcome: Outcome
    gap: Gap
    error: float


def cases(mitdb: Path) -> list[Case]:
    segments = read_segments(held_out(mitdb), start_s=START_S, seconds=SECONDS)
    model = load()
    outcomes = (trial.run(model.impute) for trial in trials(segments, SCENARIO))
    return [
        Case(segment.name, outcome, fill.gap, error)
        for segment, outcome in zip(segments, outcomes, strict=True)
        for fill, error in zip(outcome.fills, outcome.errors, strict=True)
    ]


def draw(axes: Axes, case: Case, share: float) -> None:
    trial, result, gap = case.outcome.trial, case.outcome.result, case.gap
    time, colour = START_S + np.arange(len(trial.truth)) / trial.fs, COLOURS[gap.verdict]
    context, inside = round(CONTEXT_S * trial.fs), slice(gap.start - 1, gap.stop + 1)
    before, after = slice(gap.start - context, gap.start), slice(gap.stop, gap.stop + context)
    axes.axvspan(time[gap.start], time[gap.stop], color=colour, alpha=0.06, lw=0)
    axes.plot(time[before], trial.truth[before], color=MEASURED, lw=1, label="measured")
    axes.plot(time[after], trial.truth[after], color=MEASURED, lw=1)
    axes.plot(time[inside], trial.truth[inside], color=TRUTH, lw=1.8, label="hidden truth")
    axes.plot(time[inside], result.signal[inside, 0], color=colour, lw=1.1, label="fill")
    band = result.lower[inside, 0], result.upper[inside, 0]
    axes.fill_between(time[inside], *band, color=colour, alpha=0.18, lw=0, label="90% interval")
    title = (
        f"{gap.verdict.capitalize()}, like {share:.0%} of these gaps. Record {case.record}: "
        f"error {case.error:.3f} mV, where the model expected {gap.expected_error:.3f}"
    )
    axes.set_title(title, loc="left", fontsize=10.5, color=colour)
    axes.set(ylabel="mV", xlim=(time[before.start], time[after.stop]))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=9)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("mitdb", type=Path)
    parser.add_argument("picture", type=Path)
    args = parser.parse_args()
    by_error = sorted(cases(args.mitdb), key=lambda case: case.error)
    figure = Figure(figsize=(10, 5), dpi=130, layout="constrained")
    for axes, verdict in zip(figure.subplots(2), ("reliable", "uncertain"), strict=True):
        own = [case for case in by_error if case.gap.verdict == verdict]
        draw(axes, own[len(own) // 2], len(own) / len(by_error))
        print(f"{verdict}: the median of {len(own)}, of {len(by_error)} gaps")
    axes.set_xlabel("seconds")
    figure.savefig(args.picture)


if __name__ == "__main__":
    main()

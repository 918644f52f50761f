"""Draw the README's picture: fills of held-out patients, each over the truth that was hidden.

    python scripts/readme_picture.py MITDB NSTDB docs/images/fill.png

Two are gaps of `reservoir-ebm evaluate MITDB --scenario random-2`, one of each verdict. The third
repairs a burst of recorded noise. Each has the median error of its sort, so none is picked for its
looks.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reservoir_ebm import load
from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.gaps import Fill
from reservoir_ebm.datasets import Noise, faults
from reservoir_ebm.datasets.segments import Segment, read_segments
from reservoir_ebm.evaluation.held_out import held_out
from reservoir_ebm.evaluation.scorecard import trials
from reservoir_ebm.imputation.drawing import COLOURS, MEASURED

SCENARIO, START_S, SECONDS = "random-2", 300, 180
BURST_S, EVERY_S, LOUDNESS = 4, 20, 0.5  # the last is a deviation, in QRS heights
CONTEXT_S, TRUTH, NOISE = 1.6, "#8b939d", "#e3b5b0"


@dataclass(frozen=True)
class Case:
    segment: Segment
    given: Array
    fill: Fill

    @property
    def error(self) -> float:
        truth = self.segment.signal[self.fill.gap.start : self.fill.gap.stop]
        return float(np.abs(self.fill.values - truth).mean())


def filled_gaps(segments: Sequence[Segment]) -> Iterator[Case]:
    model = load()
    for segment, trial in zip(segments, trials(segments, SCENARIO), strict=True):
        yield from (Case(segment, segment.signal, fill) for fill in trial.run(model.impute).fills)


def repaired_bursts(segments: Sequence[Segment], noise: Noise) -> Iterator[Case]:
    model, rng = load(), np.random.default_rng(0)
    for segment in segments:
        truth, fs = segment.signal, segment.fs
        bursts = (np.arange(len(truth)) / fs + EVERY_S / 2) % EVERY_S < BURST_S
        loudness = LOUDNESS * segment.kind.height(truth, fs)
        added = noise.drawn(len(truth), fs, "test", rng)
        noisy = faults.with_bursts(truth, bursts, loudness, added)
        for fill in model.impute(noisy, fs, fill_artefacts=True).fills:
            if bursts[fill.gap.start : fill.gap.stop].any():
                yield Case(segment, noisy, fill)


def draw(axes: Axes, cases: Sequence[Case], title: str) -> None:
    case = sorted(cases, key=lambda case: case.error)[len(cases) // 2]
    truth, fs, fill, gap = case.segment.signal, case.segment.fs, case.fill, case.fill.gap
    time, colour = START_S + np.arange(len(truth)) / fs, COLOURS[gap.verdict]
    context, inside = round(CONTEXT_S * fs), slice(gap.start, gap.stop)
    before = slice(gap.start - context, gap.start + 1)
    after = slice(gap.stop - 1, gap.stop + context)
    axes.axvspan(time[gap.start], time[gap.stop], color=colour, alpha=0.06, lw=0)
    axes.plot(time[before], case.given[before], color=MEASURED, lw=1, label="measured")
    axes.plot(time[after], case.given[after], color=MEASURED, lw=1)
    if not np.array_equal(case.given, truth):
        axes.plot(time[inside], case.given[inside], color=NOISE, lw=0.7, label="with the noise")
    axes.plot(time[inside], truth[inside], color=TRUTH, lw=1.8, label="hidden truth")
    axes.plot(time[inside], fill.values, color=colour, lw=1.1, label="fill")
    band = fill.lower, fill.upper
    axes.fill_between(time[inside], *band, color=colour, alpha=0.18, lw=0, label="90% interval")
    errors = f"error {case.error:.3f} mV, where the model expected {gap.expected_error:.3f}"
    title = f"{title}. Record {case.segment.name}: {errors}"
    axes.set_title(title, loc="left", fontsize=10.5, color=colour)
    axes.set(ylabel="mV", xlim=(time[before.start], time[after.stop]))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=9)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("mitdb", type=Path)
    parser.add_argument("nstdb")
    parser.add_argument("picture", type=Path)
    args = parser.parse_args()
    segments = read_segments(held_out(args.mitdb), start_s=START_S, seconds=SECONDS)
    gaps, figure = list(filled_gaps(segments)), Figure((10, 7.2), dpi=130, layout="constrained")
    *upper, lowest = figure.subplots(3)
    for axes, verdict in zip(upper, ("reliable", "uncertain"), strict=True):
        own = [case for case in gaps if case.fill.gap.verdict == verdict]
        draw(axes, own, f"{verdict.capitalize()}, like {len(own) / len(gaps):.0%} of these gaps")
    draw(lowest, list(repaired_bursts(segments, Noise(records=args.nstdb))), "A burst, repaired")
    lowest.set_xlabel("seconds")
    figure.savefig(args.picture)


if __name__ == "__main__":
    main()

"""The figures of docs/energy.md, and the sweep over context of docs/study.md.

    python scripts/study_energy.py energy MITDB [MODEL ...]
    python scripts/study_energy.py context MITDB [MODEL ...]
    python scripts/study_energy.py picture docs/images/energy-slide.png

MITDB is a folder that holds PhysioNet's mitdb. Its test patients are read from 300 s to 480 s.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sleepecg import get_toy_ecg

from reservoir_ebm import load
from reservoir_ebm.core.spans import spans_of
from reservoir_ebm.datasets.segments import Segment, read_segments
from reservoir_ebm.evaluation.baselines import linear
from reservoir_ebm.evaluation.held_out import held_out
from reservoir_ebm.evaluation.metrics import auroc, gap_errors
from reservoir_ebm.evaluation.scorecard import trials
from reservoir_ebm.heads import Strip
from reservoir_ebm.imputation.lead import Lead
from reservoir_ebm.runs.examples import LINE, MODEL, TRUTH
from reservoir_ebm.signals.ecg.beats import find_beats
from reservoir_ebm.zoo.catalogue import MODELS

BEATS_SEEN = (0, 1, 2, 3, 5, 10, 30)
HIDDEN_BEATS, GAP_S = 5, 0.2  # of each patient
SUCCESS = 0.5  # of the straight line's error


def energy_row(name: str, segments: Sequence[Segment]) -> list[str]:
    """How often the truth has less energy than wrong completions, and the energy's AUROC."""
    model, lower, errors, energies = load(name), [], [], []
    for trial in trials(segments, "qrs-0.2"):
        truth = trial.leads[:, 0]
        damaged, rolled = np.where(trial.hidden, np.nan, truth), truth.copy()
        for start, stop in spans_of(trial.hidden):
            rolled[start:stop] = np.roll(truth[start:stop], (stop - start) // 3)
        scores = model.energy(damaged, trial.fs, [truth, linear(damaged, trial.fs), rolled])
        lower += (scores[0] < scores[1:]).all(0).tolist()
    for trial in trials(segments, "random-0.5"):
        truth = trial.leads[:, 0]
        result = model.impute(np.where(trial.hidden, np.nan, truth), trial.fs)
        height = abs(Lead(truth, trial.fs).usual[1])
        errors += list(gap_errors(result.signal, truth, spans_of(trial.hidden)) / height)
        energies += [gap.energy for gap in result.gaps]
    return [f"{np.mean(lower):.1%}", f"{auroc(np.array(errors), np.array(energies)):.2f}"]


def context_row(name: str, segments: Sequence[Segment]) -> list[str]:
    """By the beats seen: the head's error over the line's, and the share of successes."""
    model, cells = load(name).module, []
    for seen in BEATS_SEEN:
        errors = []
        for strip, truth in _strips(segments, seen):
            (done,), gap = model.head.fill(model.reservoir, [strip]), slice(*strip.gaps[0])
            errors.append(
                [abs(fill - truth[gap]).mean() for fill in (done.values, strip.values[gap])]
            )
        ratios = np.divide(*np.transpose(errors))
        cells.append(f"{np.median(ratios):.2f} ({np.mean(ratios < SUCCESS):.0%})")
    return cells


def _strips(segments: Sequence[Segment], seen: int) -> Iterator[tuple[Strip, np.ndarray]]:
    """Each holds so many whole beats and then a hidden one, and is cut between beats."""
    for segment in segments:
        beats, half = find_beats(segment.signal, segment.fs), round(GAP_S / 2 * segment.fs)
        between = (beats[:-1] + beats[1:]) // 2
        level, gain = Lead(segment.signal[: beats[max(BEATS_SEEN)]], segment.fs).usual
        for at in np.linspace(max(BEATS_SEEN) + 2, len(beats) - 2, HIDDEN_BEATS).astype(int):
            first = between[at - seen - 1]
            truth = (segment.signal[first : between[at]] - level) / gain
            hidden = np.abs(np.arange(len(truth)) + first - beats[at]) <= half
            yield Strip.of(np.where(hidden, np.nan, truth), segment.fs), truth


def picture(path: Path) -> None:
    """The energy of the true contents of a gap, moved in time."""
    truth, fs = get_toy_ecg()
    beat, shifts = find_beats(truth, fs)[12], np.arange(-72, 73, 2)
    gap = np.arange(beat - 90, beat + 90)
    damaged, slid = truth.copy(), np.tile(truth, (len(shifts), 1))
    damaged[gap], slid[:, gap] = np.nan, truth[gap - shifts[:, None]]
    figure = Figure(figsize=(9, 3.2), dpi=100, layout="constrained")
    left, right = figure.subplots(1, 2)
    near = np.arange(beat - 270, beat + 270)
    left.axvspan(-0.25, 0.25, color="0.93")
    left.plot((near - beat) / fs, truth[near], color=TRUTH, lw=1, label="true")
    for shift in (-54, 54):
        left.plot((gap - beat) / fs, truth[gap - shift], color="0.6", lw=0.8)
    left.set(xlabel="seconds from the beat", ylabel="mV", title="A beat slides across a gap")
    for name, colour in (("default", MODEL), ("esn_tanh_raw", LINE)):
        energy = load(name).energy_function(damaged, fs)
        right.plot(1000 * shifts / fs, energy(slid)[:, 0], color=colour, label=name)
    right.set(xlabel="shift, ms", ylabel="energy", title="A minimum at each plausible time")
    right.legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=["energy", "context", "picture"])
    parser.add_argument("path", type=Path)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    args = parser.parse_args()
    if args.what == "picture":
        picture(args.path)
        return
    segments = read_segments(held_out(args.path), start_s=300, seconds=180)
    row = energy_row if args.what == "energy" else context_row
    for name in args.models:
        print("|", " | ".join([f"`{name}`", *row(name, segments)]), "|", flush=True)


if __name__ == "__main__":
    main()

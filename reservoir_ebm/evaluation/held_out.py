"""The tables of `reservoir-ebm evaluate`, and `reservoir_ebm.evaluate`."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from reservoir_ebm.core.atomic import atomic
from reservoir_ebm.core.export import write_csv
from reservoir_ebm.core.validation import check_choice, check_float, check_int
from reservoir_ebm.datasets.listings import record_paths
from reservoir_ebm.datasets.noise import Noise
from reservoir_ebm.datasets.segments import Segment, read_segments
from reservoir_ebm.errors import InputError
from reservoir_ebm.evaluation.beats import Reference, beat_metrics, finder
from reservoir_ebm.evaluation.ectopy import KINDS, LENGTHS_S, Labelled, ectopy_metrics
from reservoir_ebm.evaluation.fillers import Method, filler, model, name_of
from reservoir_ebm.evaluation.hrv import hrv_metrics
from reservoir_ebm.evaluation.patients import TESTING, TRAINING
from reservoir_ebm.evaluation.printouts import printout_metrics
from reservoir_ebm.evaluation.scenarios import SCENARIOS, parse
from reservoir_ebm.evaluation.scorecard import score, trials
from reservoir_ebm.evaluation.trial import Others, Outcome, Trial

START_S, SHORTEST_S = 300.0, 10.0  # by default; a record that has less after that starts at 0

Row = tuple[str, str, dict[str, float]]  # the model, the scenario, the metrics


def evaluate(
    filler: Method,
    records: str | Path | Sequence[str | Path],
    scenarios: str | Sequence[str] = SCENARIOS,
    *,
    start_s: float | None = None,
    seconds: float = 180.0,
    lead: int | str = 0,
    others: Others = "none",
    stream: bool = False,
    fs: float | None = None,
    seed: int = 0,
    per_gap: str | Path | None = None,
    force: bool = False,
) -> pd.DataFrame:
    """Score a filler as the command does: a row for each scenario, with the command's columns.

    `filler` is a model, its name or checkpoint, a baseline's name, or a function `f(signal, fs)`
    that returns the signal filled. `signal` has NaN where it is hidden, and is `(samples,)`, or
    with `others` `(samples, leads)`. `per_gap` names a CSV file for each gap's place and error.
    """
    evaluation = Evaluation(
        held_out(records),
        [filler],
        [scenarios] if isinstance(scenarios, str) else list(scenarios),
        fs,
        start_s if start_s is None else check_float("start_s", start_s),
        check_float("seconds", seconds, positive=True),
        check_int("seed", seed, 0),
        others,
        stream,
        lead,
        per_gap=None if per_gap is None else Path(per_gap).expanduser(),
        force=force,
    )
    rows = evaluation.scorecard()
    return pd.DataFrame({"model": name, "scenario": case, **row} for name, case, row in rows)


def held_out(records: str | Path | Sequence[str | Path]) -> list[Path]:
    """Of a copy of a database that the shipped models learned from, its test patients.

    Of anything else, every record.
    """
    if not isinstance(records, str | Path):
        return [path for one in records for path in held_out(one)] or record_paths([])
    for names in TESTING.values():
        paths = [Path(records).expanduser() / f"{name}.hea" for name in names]
        if all(path.is_file() for path in paths):
            return paths
    return record_paths(records)


@dataclass(frozen=True)
class Evaluation:
    paths: Sequence[Path]
    models: Sequence[Method]
    scenarios: Sequence[str]
    fs: float | None = None
    start_s: float | None = None
    seconds: float = 180.0
    seed: int = 0
    others: Others = "none"
    stream: bool = False
    lead: int | str = 0
    per_gap: Path | None = field(default=None, kw_only=True)
    force: bool = field(default=False, kw_only=True)
    conditions: Sequence[str] = field(default=(), kw_only=True)
    noise: Path | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        """Refuse what is wrong before any time is spent."""
        check_choice("others", self.others, get_args(Others))
        for scenario in self.scenarios or [""]:
            parse(scenario)
        if (path := self.per_gap) is None:
            return
        if path.suffix.lower() != ".csv" or not path.parent.is_dir():
            raise InputError(f"{path} must be a .csv file, in a folder that exists")
        if path.exists() and any(path.samefile(one) for one in self.paths if one.exists()):
            raise InputError(f"{path} is one of the records; name another file for the gaps")
        if path.exists() and not self.force:
            raise InputError(f"{path} exists; replace it with --force, or in Python force=True")

    @cached_property
    def segments(self) -> list[Segment]:
        if self.start_s is not None:
            return self._read(self.start_s, self.seconds)
        segments = []
        for whole in self._read(0.0, START_S + self.seconds):
            first = round(START_S * whole.fs) if whole.seconds >= START_S + SHORTEST_S else 0
            part = whole.cut(first, first + round(self.seconds * whole.fs))
            segments.append(replace(part, leads=part.leads.copy()))  # so that the rest is freed
        return segments

    def seen(self) -> list[str]:
        """The records that have the folder and name of one that the shipped models learned from."""
        paths = (path.resolve() for path in self.paths)
        return [
            path.name
            for path in paths
            if path.name.removesuffix(".hea") in TRAINING.get(path.parent.name, ())
        ]

    def scorecard(self) -> Iterator[Row]:
        fillers = {name_of(method): filler(method, self.stream) for method in self.models}
        patients = [segment.patient for segment in self.segments]
        gaps: list[pd.DataFrame] = []
        for scenario, cases in self._trials():
            for name, fill in fillers.items():
                began = time.perf_counter()
                outcomes = [case.run(fill) for case in cases]
                yield name, scenario, score(outcomes, patients, time.perf_counter() - began)
                if self.per_gap:
                    gaps += map(partial(_gaps, name, scenario), self.segments, outcomes)
        if self.per_gap:
            with atomic(self.per_gap) as part:
                write_csv(pd.concat(gaps), part)

    def rhythm(self) -> Iterator[Row]:
        models = {name_of(method): model(method) for method in self.models}
        for scenario, cases in self._trials():
            for name, imputer in models.items():
                yield name, scenario, hrv_metrics(imputer, cases)

    def surprises(self) -> Iterator[Row]:
        fillers = {name_of(method): filler(method, self.stream) for method in self.models}
        records = list(map(Labelled.of, self.segments, dict.fromkeys(self.paths)))
        for kind, length_s, name in product(KINDS, LENGTHS_S, fillers):
            if row := ectopy_metrics(fillers[name], records, kind, length_s, self.seed):
                yield name, f"{kind}-{length_s:g}", row

    def beats(self) -> Iterator[Row]:
        finders = {name_of(method): finder(method) for method in self.models}
        noises = [Noise(records=str(self.noise / name)) for name in ("em", "ma") if self.noise]
        references = list(map(Reference.of, self.segments, dict.fromkeys(self.paths)))
        for condition in self.conditions:
            rng = np.random.default_rng(self.seed)
            cases = [reference.spoiled(condition, noises, rng) for reference in references]
            for name, find in finders.items():
                yield name, condition, beat_metrics(find, cases)

    def printouts(self) -> Iterator[Row]:
        for method in self.models:
            yield name_of(method), "3x4", printout_metrics(model(method).impute, self.segments)

    def _read(self, start_s: float, seconds: float) -> list[Segment]:
        return read_segments(
            self.paths, lead=self.lead, fs=self.fs, start_s=start_s, seconds=seconds
        )

    def _trials(self) -> Iterator[tuple[str, list[Trial]]]:
        for scenario in self.scenarios:
            yield scenario, list(trials(self.segments, scenario, self.seed, self.others))


def _gaps(name: str, scenario: str, segment: Segment, outcome: Outcome) -> pd.DataFrame:
    """`start` and `stop` count samples from the start of the record."""
    start, stop = (outcome.trial.gaps + round(segment.start_s * segment.fs)).T
    about = {"model": name, "scenario": scenario, "record": segment.name, "fs": segment.fs}
    rivals = {f"mae_{name}": rival.errors for name, rival in outcome.trial.baselines.items()}
    doubts = {"expected_error": outcome.expected_errors, "reliable": outcome.reliable}
    return pd.DataFrame(
        about | {"start": start, "stop": stop, "mae": outcome.errors} | rivals | doubts
    )

"""The tables of `reservoir-ebm evaluate`, and `reservoir_ebm.evaluate`."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

from reservoir_ebm.core.atomic import atomic
from reservoir_ebm.core.export import write_csv
from reservoir_ebm.core.validation import check_choice, check_float, check_int
from reservoir_ebm.datasets.listings import record_paths
from reservoir_ebm.datasets.noise import Noise
from reservoir_ebm.datasets.segments import Segment, read_segments
from reservoir_ebm.errors import InputError
from reservoir_ebm.evaluation.beats import CONDITIONS, Reference, beat_metrics, finder
from reservoir_ebm.evaluation.ectopy import KINDS, LENGTHS_S, Labelled, ectopy_metrics
from reservoir_ebm.evaluation.fillers import Method, filler, model, name_of
from reservoir_ebm.evaluation.patients import TESTING, TRAINING
from reservoir_ebm.evaluation.printouts import printout_metrics
from reservoir_ebm.evaluation.rhythm import hrv_metrics
from reservoir_ebm.evaluation.scenarios import SCENARIOS, parse
from reservoir_ebm.evaluation.scorecard import score, trials
from reservoir_ebm.evaluation.trial import Others, Outcome, Trial

START_S, SHORTEST_S = 300.0, 10.0  # by default; a record that has less after that starts at 0

Rows = Iterator[dict[str, Any]]
Records = str | Path | Sequence[str | Path]


def evaluate(
    filler: Method, records: Records, scenarios: str | Sequence[str] = SCENARIOS, **options: Any
) -> pd.DataFrame:
    """Score a filler as the command does: a row for each scenario, with the command's columns.

    `filler` is a model, its name or checkpoint, a baseline's name, or a function `f(signal, fs)`
    that returns the signal filled. `signal` has NaN where it is hidden, and is `(samples,)`, or
    with `others` `(samples, leads)`. `options` are the keyword fields of `Evaluation`.
    """
    scenarios = [scenarios] if isinstance(scenarios, str) else scenarios
    return pd.DataFrame(Evaluation(held_out(records), [filler], **options).scorecard(scenarios))


def held_out(records: Records) -> list[Path]:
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
    """The parts of the command, each of which gives a row for each scenario and method."""

    paths: Sequence[Path]
    methods: Sequence[Method]
    _: KW_ONLY
    start_s: float | None = None
    seconds: float = 180.0  # of each record, at most
    lead: int | str = 0
    others: Others = "none"
    stream: bool = False
    fs: float | None = None
    seed: int = 0
    per_gap: str | Path | None = None  # a CSV file for each gap's place and errors
    force: bool = False  # replace that file

    def __post_init__(self) -> None:
        """Refuse what is wrong before any time is spent."""
        check_float("start_s", self.start_s or 0)
        check_float("seconds", self.seconds, positive=True)
        check_int("seed", self.seed, 0)
        check_choice("others", self.others, get_args(Others))
        if self.per_gap is None:
            return
        path = Path(self.per_gap).expanduser()
        if path.suffix.lower() != ".csv" or not path.parent.is_dir():
            raise InputError(f"{path} must be a .csv file, in a folder that exists")
        if path.exists() and any(path.samefile(one) for one in self.paths if one.exists()):
            raise InputError(f"{path} is one of the records; name another file for the gaps")
        if path.exists() and not self.force:
            raise InputError(f"{path} exists; replace it with --force, or in Python force=True")

    @cached_property
    def segments(self) -> list[Segment]:
        read = partial(read_segments, self.paths, lead=self.lead, fs=self.fs)
        if self.start_s is not None:
            return read(start_s=self.start_s, seconds=self.seconds)
        segments = []
        for whole in read(seconds=START_S + self.seconds):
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

    def scorecard(self, scenarios: Sequence[str]) -> Rows:
        fillers = {name_of(method): filler(method, self.stream) for method in self.methods}
        patients = [segment.patient for segment in self.segments]
        gaps: list[pd.DataFrame] = []
        for scenario, cases in self._trials(scenarios):
            for name, fill in fillers.items():
                about, began = {"model": name, "scenario": scenario}, time.perf_counter()
                outcomes = [case.run(fill) for case in cases]
                yield about | score(outcomes, patients, time.perf_counter() - began)
                if self.per_gap:
                    gaps += map(partial(_gaps, about), self.segments, outcomes)
        if self.per_gap:
            with atomic(Path(self.per_gap).expanduser()) as part:
                write_csv(pd.concat(gaps), part)

    def rhythm(self, scenarios: Sequence[str]) -> Rows:
        models = {name_of(method): model(method) for method in self.methods}
        for scenario, cases in self._trials(scenarios):
            for name, imputer in models.items():
                yield {"model": name, "scenario": scenario} | hrv_metrics(imputer, cases)

    def surprises(self) -> Rows:
        fillers = {name_of(method): filler(method, self.stream) for method in self.methods}
        records = list(map(Labelled.of, self.segments, dict.fromkeys(self.paths)))
        for kind, length_s, name in product(KINDS, LENGTHS_S, fillers):
            if row := ectopy_metrics(fillers[name], records, kind, length_s, self.seed):
                yield {"model": name, "scenario": f"{kind}-{length_s:g}"} | row

    def beats(self, conditions: Sequence[str] | None, nstdb: Path | None) -> Rows:
        finders = {name_of(method): finder(method) for method in self.methods}
        noises = [Noise(records=str(nstdb / name)) for name in ("em", "ma") if nstdb]
        references = list(map(Reference.of, self.segments, dict.fromkeys(self.paths)))
        usual = (name for name in CONDITIONS if nstdb or not name.startswith(("noise", "bursts")))
        for condition in conditions or usual:
            rng = np.random.default_rng(self.seed)
            cases = [reference.spoiled(condition, noises, rng) for reference in references]
            for name, find in finders.items():
                yield {"model": name, "scenario": condition} | beat_metrics(find, cases)

    def printouts(self) -> Rows:
        for method in self.methods:
            metrics = printout_metrics(model(method).impute, self.segments)
            yield {"model": name_of(method), "scenario": "3x4"} | metrics

    def _trials(self, scenarios: Sequence[str]) -> Iterator[tuple[str, list[Trial]]]:
        for scenario in scenarios or [""]:  # so that a slip in the last costs no time
            parse(scenario)
        for scenario in scenarios:
            yield scenario, list(trials(self.segments, scenario, self.seed, self.others))


def _gaps(about: dict[str, str], segment: Segment, outcome: Outcome) -> pd.DataFrame:
    """`start` and `stop` count samples from the start of the record."""
    table = outcome.table()
    table[["start", "stop"]] += round(segment.start_s * segment.fs)
    return pd.DataFrame(about | {"record": segment.name, "fs": segment.fs} | dict(table.items()))

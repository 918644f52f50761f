"""The tables of `reservoir-ebm evaluate`, row by row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

from reservoir_ebm.datasets.listings import record_paths
from reservoir_ebm.datasets.segments import Segment, read_segments
from reservoir_ebm.evaluation.ectopy import KINDS, LENGTHS_S, Labelled, ectopy_metrics
from reservoir_ebm.evaluation.hrv import hrv_metrics
from reservoir_ebm.evaluation.patients import TESTING, TRAINING
from reservoir_ebm.evaluation.printouts import printout_metrics
from reservoir_ebm.evaluation.scorecard import filler, score, trials
from reservoir_ebm.evaluation.trial import Others, Trial
from reservoir_ebm.zoo import load

Row = tuple[str, str, dict[str, float]]  # the model, the scenario, the metrics


def held_out(records: Path) -> list[Path]:
    """Of a copy of a database that the shipped models learned from, its test patients.

    Of anything else, every record.
    """
    for names in TESTING.values():
        if all(path.is_file() for path in [records / f"{name}.hea" for name in names]):
            return [records / f"{name}.hea" for name in names]
    return record_paths(records)


@dataclass(frozen=True)
class Evaluation:
    paths: Sequence[Path]
    models: Sequence[str]
    scenarios: Sequence[str]
    fs: float | None = None
    start_s: float = 0.0
    seconds: float | None = None
    seed: int = 0
    others: Others = "none"
    stream: bool = False
    lead: int | str = 0

    @cached_property
    def segments(self) -> list[Segment]:
        return read_segments(
            self.paths, lead=self.lead, fs=self.fs, start_s=self.start_s, seconds=self.seconds
        )

    def seen(self) -> list[str]:
        """The records that have the folder and name of one that the shipped models learned from."""
        paths = (path.resolve() for path in self.paths)
        return [
            path.name
            for path in paths
            if path.name.removesuffix(".hea") in TRAINING.get(path.parent.name, ())
        ]

    def scorecard(self) -> Iterator[Row]:
        fillers = {name: filler(name, self.stream) for name in self.models}
        for scenario, cases in self._trials():
            for name, fill in fillers.items():
                yield name, scenario, score(fill, cases)

    def rhythm(self) -> Iterator[Row]:
        models = {name: load(name) for name in self.models}
        for scenario, cases in self._trials():
            for name, model in models.items():
                yield name, scenario, hrv_metrics(model, cases)

    def surprises(self) -> Iterator[Row]:
        fillers = {name: filler(name, self.stream) for name in self.models}
        records = list(map(Labelled.of, self.segments, dict.fromkeys(self.paths)))
        for kind, length_s, name in product(KINDS, LENGTHS_S, fillers):
            if row := ectopy_metrics(fillers[name], records, kind, length_s, self.seed):
                yield name, f"{kind}-{length_s:g}", row

    def printouts(self) -> Iterator[Row]:
        for name in self.models:
            yield name, "3x4", printout_metrics(load(name).impute, self.segments)

    def _trials(self) -> Iterator[tuple[str, list[Trial]]]:
        for scenario in self.scenarios:
            yield scenario, list(trials(self.segments, scenario, self.seed, self.others))

"""Dividing segments among training, validation and test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from reservoir_ebm.core.validation import check_choice, check_float, check_int
from reservoir_ebm.datasets.segments import Segment
from reservoir_ebm.errors import InputError

STAGES = ("train", "val", "test")
MANY_PATIENTS, LONG_S = 10, 60.0


@dataclass(frozen=True)
class Split:
    """`by` is `time` (no shared sample), `record` (no shared patient) or `random` (the paper's:
    overlapping windows, dealt at random). `auto` is `time` for a few long records, and else
    `record`. `train_minutes` caps the training data."""

    by: str = "time"
    shares: Sequence[float] = (0.7, 0.15, 0.15)
    seed: int = 0
    train_minutes: float | None = None

    def __post_init__(self) -> None:
        check_choice("split.by", self.by, ("time", "record", "random", "auto"))
        check_int("split.seed", self.seed, 0)
        if self.train_minutes is not None:
            check_float("split.train_minutes", self.train_minutes, positive=True)
        if len(self.shares) != 3 or min(self.shares) <= 0 or abs(sum(self.shares) - 1) > 1e-6:
            raise InputError("split.shares must be three positive shares that add up to 1")

    def suited_to(self, segments: Sequence[Segment]) -> "Split":
        if self.by != "auto":
            return self
        patients = len({segment.patient for segment in segments})
        all_long = all(segment.seconds >= LONG_S for segment in segments)
        by_time = patients < len(STAGES) or (patients < MANY_PATIENTS and all_long)
        return replace(self, by="time" if by_time else "record")

    def deal(self, count: int) -> dict[str, list[int]]:
        """Indices below `count`, shuffled and shared out; at least one each, given three."""
        val, test = (max(1, round(share * count)) for share in self.shares[1:])
        val, test = min(val, count - 2), min(test, count - 1 - min(val, count - 2))
        order = np.random.default_rng(self.seed).permutation(count)
        parts = np.split(order, [count - val - test, count - test])
        return {stage: sorted(part.tolist()) for stage, part in zip(STAGES, parts, strict=True)}

    def segments(self, segments: Sequence[Segment]) -> dict[str, list[Segment]]:
        """Each stage's segments. With `by="random"` they are the same, and windows are dealt."""
        if self.suited_to(segments).by == "record":
            patients = sorted({segment.patient for segment in segments})
            if len(patients) < 3:
                raise InputError(f"split.by=record needs three patients, but has {len(patients)}")
            parts = {
                stage: [s for s in segments if s.patient in {patients[index] for index in chosen}]
                for stage, chosen in self.deal(len(patients)).items()
            }
        else:
            ends = np.cumsum([0, *self.shares])
            spans = [(0, 1)] * 3 if self.by == "random" else pairwise(ends)
            parts = {
                stage: [s.cut(round(a * len(s.leads)), round(b * len(s.leads))) for s in segments]
                for stage, (a, b) in zip(STAGES, spans, strict=True)
            }
        if self.train_minutes is not None:
            if self.by == "random":
                raise InputError("split.train_minutes needs split.by=time or split.by=record")
            share = 60 * self.train_minutes / sum(segment.seconds for segment in parts["train"])
            parts["train"] = [s.cut(0, round(share * len(s.leads))) for s in parts["train"]]
        return parts


def require_length(parts: dict[str, list[Segment]], seconds: float) -> None:
    """Refuse a record of which some stage would get less than one example."""
    for stage, segments in parts.items():
        if short := next((segment for segment in segments if segment.seconds < seconds), None):
            raise InputError(
                f"record {short.name} is too short to split: its {stage} part is "
                f"{short.seconds:.1f} s, and one example needs {seconds:g} s"
            )

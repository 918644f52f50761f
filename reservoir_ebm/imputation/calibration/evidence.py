"""What the head and the beats say of a gap, and batches of that."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.ragged import Ragged, batches
from reservoir_ebm.imputation.beatwise import signs
from reservoir_ebm.imputation.beatwise.fill import BeatFill
from reservoir_ebm.imputation.head_fills import HeadFill
from reservoir_ebm.signals.ecg.kind import ECG
from reservoir_ebm.signals.kind import Kind
from reservoir_ebm.signals.kinds import KINDS

GUIDED_SHARE = 0.5  # of a gap, that another lead must have seen
SAMPLES_AT_ONCE = 8192  # keeps a batch in the processor's cache


@dataclass(frozen=True)
class Evidence:
    """Of one gap, both on the head's scale."""

    lead: int
    head: HeadFill
    beats: BeatFill | None = None
    has_head: bool = True
    kind: Kind = ECG

    @property
    def guided(self) -> bool:
        """Whether other leads helped."""
        return self.beats is not None and self.beats.signs.guided >= GUIDED_SHARE

    def in_unit(self, values: Array) -> Array:
        return self.head.level + self.head.gain * values

    def on_scale(self, values: Array) -> Array:
        return (values - self.head.level) / self.head.gain


@dataclass(frozen=True)
class Batch:
    """Gaps of one kind and rate, with the same sources. Their samples lie end to end, as `rows`.

    `places` say where each stood in the sequence that it was taken from.
    """

    gaps: Sequence[Evidence]
    places: list[int]

    @classmethod
    def all_of(cls, evidence: Sequence[Evidence]) -> Iterator["Batch"]:
        alike = defaultdict(list)
        for at, each in enumerate(evidence):
            sources = each.has_head, each.head.has_members, each.beats is None, each.guided
            alike[each.kind.name, each.head.fs, sources].append(at)
        for places in alike.values():
            lengths = np.array([evidence[at].head.stop - evidence[at].head.start for at in places])
            for part in batches(lengths, SAMPLES_AT_ONCE):
                yield cls([evidence[at] for at in places[part]], places[part])

    @property
    def first(self) -> Evidence:
        """It speaks for all on what they share."""
        return self.gaps[0]

    @cached_property
    def rows(self) -> Ragged:
        return Ragged(np.array([each.head.stop - each.head.start for each in self.gaps]))

    @cached_property
    def beats(self) -> list[BeatFill]:
        return [each.beats for each in self.gaps if each.beats]

    @cached_property
    def head_curves(self) -> Array:
        """(3, samples): the head's values, and its interval's reach below and above them."""
        return self.joined(lambda each: each.head.completion, "values", "below", "above")

    @cached_property
    def beat_curves(self) -> Array:
        """(5, samples): `whole`, `blurred`, `below`, `above` and `wander`."""
        return self.joined(lambda each: each.beats, "whole", "blurred", "below", "above", "wander")

    @cached_property
    def scale(self) -> Array:
        """(2, samples): the level and the gain that give the lead's unit."""
        return self.joined(lambda each: each.head, "level", "gain")

    @property
    def heights(self) -> Array:
        """(gaps,): the QRS height around each, in the lead's unit."""
        return np.abs(self.scale[1, self.rows.edges[:-1] + self.rows.lengths // 2])

    @cached_property
    def context_features(self) -> Array:
        """(gaps, features): the beats' signs, if there are any, and the kind."""
        features = np.zeros((len(self.gaps), signs.FEATURES + len(KINDS)))
        if self.beats:
            features[:, : signs.FEATURES] = signs.features([each.signs for each in self.beats])
        features[:, signs.FEATURES :] = [kind is self.first.kind for kind in KINDS.values()]
        return features

    def joined(self, part: Callable[[Evidence], object], *names: str) -> Array:
        """(names, samples): those arrays of one part of each gap's evidence."""
        parts = list(map(part, self.gaps))
        arrays = [getattr(each, name) for name in names for each in parts]
        return np.concatenate(arrays, dtype=np.float64).reshape(len(names), -1)

    def own(self, by_gap: Sequence[Array]) -> Array:
        """Its gaps' entries of a sequence like the one that it came from, end to end."""
        return np.concatenate([by_gap[at] for at in self.places])

    def in_unit(self, values: Array) -> Array:
        return self.scale[0] + self.scale[1] * values

    def on_scale(self, values: Array) -> Array:
        return (values - self.scale[0]) / self.scale[1]

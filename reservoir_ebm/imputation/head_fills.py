"""Filling each lead's gaps with the model's head, from that lead alone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import torch

from reservoir_ebm.beats.finder import Neighbours
from reservoir_ebm.core.arrays import Array, Spans
from reservoir_ebm.core.spans import chunks, lengths_of, overlapping, samples_in, union
from reservoir_ebm.heads import Completion, Head, Strip
from reservoir_ebm.heads.strip import MAX_FEATURES
from reservoir_ebm.imputation.ensembles import Ensembles
from reservoir_ebm.imputation.lead import Lead, Scaled
from reservoir_ebm.reservoirs import Reservoir

WASHOUT_S = 10.0  # read beyond the head's reach, for the reservoir to forget its start
CROWD_S = 0.5
SAMPLES_AT_ONCE = 1 << 17
LEAST_ENERGY = 1e-6

Guesses = dict[int, Array]  # a lead's fills in its own unit, by their first sample


@dataclass(frozen=True)
class HeadFiller:
    reservoir: Reservoir
    head: Head[Any]
    leads: Sequence[Lead]

    def drafted(
        self, gaps: Sequence[Spans], near: Spans, earlier: Sequence[Guesses]
    ) -> list[Guesses]:
        """The `earlier` fills, and quick ones of the crowded gaps within reach of a span.

        They are context for other gaps, never measurements.
        """
        earlier = earlier or [{} for _ in self.leads]
        crowded, guesses = [], list(earlier)
        for lead, own in zip(self.leads, gaps, strict=True):
            reach = self.head.reach_s * lead.model_fs
            own = own[overlapping(own, near[0] - reach, near[1] + reach)]
            crowded.append(own[_crowding(lead, own) > 0])
        for _ in range(self.head.passes - 1):
            drafts = [dict(own) for own in earlier]
            for number, scaled, strip, completions in self._completed(crowded, guesses, draft=True):
                for (start, stop), draft in zip(strip.gaps.tolist(), completions, strict=True):
                    values = scaled.level[start:stop] + scaled.gain[start:stop] * draft.values
                    drafts[number][start + scaled.offset] = values
            guesses = drafts
        return guesses

    def fill(
        self, gaps: Sequence[Spans], guesses: Sequence[Guesses]
    ) -> tuple[list[Ensembles], list[Neighbours]]:
        """The ensembles of each lead's gaps, and where their members were copied from."""
        ensembles, neighbours = [], []
        for lead, scaled, strip, completions in self._completed(gaps, guesses, draft=False):
            spans = strip.gaps + scaled.offset
            ensembles.append(_ensembles(self.leads[lead], lead, spans, strip, completions))
            neighbours += [
                Neighbours(lead, start, stop, done.shifts, done.weights, done.imputed_fraction)
                for (start, stop), done in zip(spans.tolist(), completions, strict=True)
                if done.shifts is not None and done.weights is not None
            ]
        return ensembles, neighbours

    def _completed(
        self, gaps: Sequence[Spans], guesses: Sequence[Guesses], draft: bool
    ) -> Iterator[tuple[int, Scaled, Strip, list[Completion]]]:
        """Only what is within reach of a gap is read. Leads that need the same go together."""
        alike = defaultdict(list)
        for number, (lead, own) in enumerate(zip(self.leads, gaps, strict=True)):
            margin = round((self.head.reach_s + WASHOUT_S) * lead.model_fs)
            stretches = union(own + np.array([-margin, margin])).clip(0, len(lead.signal))
            for first, last in stretches.tolist():
                alike[first, last, lead.model_fs].append(number)
        for (first, last, _), numbers in alike.items():
            for batch in chunks(len(numbers), size=max(SAMPLES_AT_ONCE // (last - first), 1)):
                scales = {lead: self.leads[lead].scaled(first, last) for lead in numbers[batch]}
                strips = [
                    _strip(self.leads[lead], scaled, gaps[lead], guesses[lead])
                    for lead, scaled in scales.items()
                ]
                with torch.inference_mode():
                    completions = iter(self.head.fill(self.reservoir, strips, draft))
                for (number, scaled), strip in zip(scales.items(), strips, strict=True):
                    yield number, scaled, strip, list(islice(completions, len(strip.gaps)))


def within(guesses: Guesses, first: int, last: int) -> Iterator[tuple[slice, Array]]:
    """Those that lie wholly in a stretch, each with its place in it."""
    for start, values in guesses.items():
        if first <= start and start + len(values) <= last:
            yield slice(start - first, start - first + len(values)), values


def _strip(lead: Lead, scaled: Scaled, gaps: Spans, guesses: Guesses) -> Strip:
    first, last = scaled.offset, scaled.offset + len(scaled.values)
    inside = gaps[overlapping(gaps, first, last)] - first
    strip = Strip.of(scaled.values, lead.model_fs, inside, lead.origin + first)
    fills = [
        (part.start, (values - scaled.level[part]) / scaled.gain[part])
        for part, values in within(guesses, first, last)
    ]
    return replace(strip.with_fills(fills) if fills else strip, memo=lead.memo)


def _ensembles(
    lead: Lead, number: int, gaps: Spans, strip: Strip, completions: Sequence[Completion]
) -> Ensembles:
    curves = np.concatenate([(done.values, done.below, done.above) for done in completions], 1)
    energy, disagreement, imputed, has_neighbours = np.array(
        [
            (done.energy, done.disagreement, done.imputed_fraction, done.shifts is not None)
            for done in completions
        ]
    ).T
    own = np.array([[*done.features, *[0.0] * MAX_FEATURES][:MAX_FEATURES] for done in completions])
    features = {
        "has a head": np.ones(len(gaps)),
        "has neighbours": has_neighbours,
        "energy": np.log(energy + LEAST_ENERGY),
        "disagreement": np.sqrt(disagreement),
        "imputed fraction": imputed,
        "missing fraction": _crowding(lead, gaps),
        "open sides": 2.0 - strip.sides().sum(1),
    } | {f"head {index}": values for index, values in enumerate(own.T)}
    members, weights = zip(*(done.ensemble() for done in completions), strict=True)
    energies = [done.energy_of for done in completions]
    rows = np.c_[gaps, np.full(len(gaps), number)]
    return Ensembles(rows, curves[0], curves[0], curves[1:], members, weights, energies, features)


def _crowding(lead: Lead, gaps: Spans) -> Array:
    """The share of the signal beside each gap that is missing too."""
    crowd = round(CROWD_S * lead.model_fs)
    unusable = samples_in(lead.unusable, gaps[:, 0] - crowd, gaps[:, 1] + crowd)
    return (unusable - lengths_of(gaps)) / (2 * crowd)

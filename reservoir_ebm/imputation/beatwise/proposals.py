"""Where beats may lie in a gap, by the head's completions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reservoir_ebm.core.arrays import Array, Array32, Spans
from reservoir_ebm.heads import Completion
from reservoir_ebm.signals import envelopes
from reservoir_ebm.signals.kind import Beats

MEMBERS = 16  # of a head's completions of one gap, the likeliest
FLANK_S = 0.45  # holds the beat whose T wave lies in the gap
INTACT_POWER = 4  # members that were themselves partly missing, as in a short strip, count less


@dataclass(frozen=True)
class Proposals:
    """`beats` (..., proposals, most beats) are samples, padded with NaN.

    `weights` (..., proposals) sum to at most 1.
    """

    beats: Array
    weights: Array

    def moved(self, samples: float) -> "Proposals":
        return Proposals(self.beats + samples, self.weights)


def from_members(
    completion: Completion, values: Array32, start: int, usual_peak: float, beats: Beats, fs: float
) -> Proposals | None:
    """The beats of a head's members, each set between the flanks that `values` has."""
    if completion.members is None or completion.weights is None:
        return None
    chosen = (-completion.weights).argsort()[:MEMBERS]
    stop, flank = start + len(completion.values), round(FLANK_S * fs)
    first = max(start - flank, 0)
    rows = values[None, first : stop + flank].repeat(len(chosen), 0)
    rows[:, start - first : stop - first] = completion.members[chosen]
    rows /= np.float32(usual_peak)
    found = envelopes.peaks(beats.envelope(rows, fs), fs)
    weights, intact = completion.weights[chosen], 1 - min(completion.imputed_fraction, 0.9)
    return Proposals(first + found, weights * (intact**INTACT_POWER / weights.sum()))


def joined(each: Sequence[Proposals], gaps: Spans) -> Proposals:
    """Those of one lead's consecutive gaps, rank by rank. A beat belongs to the nearest gap."""
    if len(each) == 1:
        return each[0]
    count = min(len(own.weights) for own in each)
    edges = np.concatenate([[-np.inf], (gaps[:-1, 1] + gaps[1:, 0]) / 2, [np.inf]])
    beats = np.concatenate([own.beats[:count] for own in each], 1)
    gap = np.arange(len(each)).repeat([own.beats.shape[1] for own in each])
    beats[(beats < edges[gap]) | (beats >= edges[gap + 1])] = np.nan
    return Proposals(beats, np.add.reduce([own.weights[:count] for own in each]) / len(each))

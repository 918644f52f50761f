"""Where beats may lie in a gap, by the head's completions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from reservoir_ebm.core.arrays import Array, Spans
from reservoir_ebm.heads import Completion, Strip
from reservoir_ebm.heads.strip import BRIDGED
from reservoir_ebm.signals import envelopes
from reservoir_ebm.signals.kind import Beats

MEMBERS = 16  # of a head's completions of one gap, the likeliest
FLANK_S = 0.45  # holds the beat whose T wave lies in the gap
SHORTEST_S = 0.12  # a beat in a gap up to this long shows at its ends, by which the head goes
LEAST_FS = 160.0  # samples are skipped as far as this rate allows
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


def proposals_in(
    strip: Strip, completions: Sequence[Completion], beats: Beats, first_sample: int
) -> Iterator[Proposals | None]:
    """For each of the strip's gaps, the beats of its members, set between the gap's flanks."""
    step = max(int(strip.fs / LEAST_FS), 1)
    fs, skipped = strip.fs / step, -strip.offset % step
    values, present = strip.values[skipped::step].astype(np.float32), strip.source != BRIDGED
    usual, flank = None, round(FLANK_S * fs)
    for (start, stop), completion in zip((strip.gaps - skipped).tolist(), completions, strict=True):
        members, weights = completion.members, completion.weights
        if members is None or weights is None or stop - start <= SHORTEST_S * strip.fs:
            yield None
            continue
        if usual is None:
            place = (strip.offset + skipped) // step
            usual = envelopes.usual_peak(
                beats.envelope(values, fs), present[skipped::step], fs, place
            )
        chosen, begin = (-weights).argsort()[:MEMBERS], -(-start // step)
        first, own = max(begin - flank, 0), members[chosen, -start % step :: step]
        rows = values[None, first : begin + own.shape[1] + flank].repeat(len(chosen), 0)
        rows[:, begin - first : begin - first + own.shape[1]] = own
        rows /= usual[begin]
        found = envelopes.peaks(beats.envelope(rows, fs), fs)
        weights, intact = weights[chosen], 1 - min(completion.imputed_fraction, 0.9)
        yield Proposals(
            step * found + (step * first + skipped + first_sample),
            weights * (intact**INTACT_POWER / weights.sum()),
        )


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

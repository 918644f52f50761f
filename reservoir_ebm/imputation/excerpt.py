"""A stretch of several leads side by side, for the fills that use them together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Array, Array32, Indices, Signal
from reservoir_ebm.core.ragged import Ragged
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.heads.strip import BRIDGED, FILLED
from reservoir_ebm.imputation.ensembles import Ensembles
from reservoir_ebm.imputation.head_fills import Guesses, within
from reservoir_ebm.imputation.lead import Lead


@dataclass(frozen=True)
class Excerpt:
    """Arrays are (leads, samples). Each lead has one of the `numbers`, and begins at its `offsets`.

    As in a `Strip`, `values` has no NaN, and `source` says where each came from. Each lead is on
    its usual scale throughout, so that one that is a sum of others stays so.
    """

    leads: Sequence[Lead]
    numbers: Indices
    offsets: Indices
    values: Array32
    source: NDArray[np.uint8]

    @classmethod
    def of(
        cls, leads: Sequence[Lead], guesses: Sequence[Guesses], lags: Mapping[int, int], part: slice
    ) -> "Excerpt":
        """Of the leads that `lags` names, each from so many samples later."""
        shape = len(lags), part.stop - part.start
        values, source = np.empty(shape, np.float32), np.empty(shape, np.uint8)
        for row, (number, lag) in enumerate(lags.items()):
            first, own = part.start + lag, np.full(shape[1], np.nan)
            usable = leads[number].usable(slice(max(first, 0), max(first + shape[1], 0)))
            own[max(-first, 0) :][: len(usable)] = usable
            source[row] = np.isnan(own) * BRIDGED
            for place, guess in within(guesses[number], first, first + shape[1]):
                own[place], source[row, place] = guess, FILLED
            level, gain = leads[number].usual
            values[row] = interpolate_linear((own - level) / gain)
        numbers, offsets = np.array(list(lags)), part.start + np.array(list(lags.values()))
        return cls([leads[number] for number in lags], numbers, offsets, values, source)

    def ensembles(
        self, gaps: Indices, curves: Signal, members: Signal, features: dict[str, Array]
    ) -> Ensembles:
        """For gaps `start, stop, row`, from `whole, estimate, below, above` and equal members."""
        rows, own = Ragged(gaps[:, 1] - gaps[:, 0]), gaps[:, 2]
        placed = np.c_[gaps[:, :2] + self.offsets[own, None], self.numbers[own]]
        level, gain = scale_of(dict(zip(self.numbers.tolist(), self.leads, strict=True)), placed)
        usual_level, usual_gain = rows.spread(np.array([lead.usual for lead in self.leads])[own].T)
        shift, factor = (usual_level - level) / gain, usual_gain / gain
        whole, estimate = shift + factor * curves[:2]
        alternatives = rows.split(shift.astype(np.float32) + factor.astype(np.float32) * members)
        weights = [np.full(len(members), 1 / len(members))] * len(gaps)
        energies = [None] * len(gaps)
        return Ensembles(
            placed, whole, estimate, factor * curves[2:], alternatives, weights, energies, features
        )


def scale_of(leads: Mapping[int, Lead] | Sequence[Lead], gaps: Indices) -> Array:
    """(2, samples): the level and the gain in gaps `start, stop, lead`, which lie end to end."""
    rows = Ragged(gaps[:, 1] - gaps[:, 0])
    places, numbers = rows.spread(gaps[:, 0]) + rows.places, rows.spread(gaps[:, 2])
    scale = np.empty((2, len(places)))
    for lead in np.unique(gaps[:, 2]).tolist():
        scale[:, numbers == lead] = leads[lead].scale(places[numbers == lead])
    return scale

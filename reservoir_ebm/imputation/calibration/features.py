"""What calibration goes by. It is the same in any unit; sizes enter as logs, each with a floor."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reservoir_ebm.core.arrays import Array, Mask
from reservoir_ebm.heads.strip import MAX_FEATURES
from reservoir_ebm.imputation.ensembles import LEAST_WIDTH, Ensembles
from reservoir_ebm.imputation.lead import Lead
from reservoir_ebm.signals.kinds import KINDS

LEAST_RANGE = 0.02  # in QRS heights
EVEN_SHARE = 0.3  # of its mean width, which the interval has on top at every sample
TERMS = 3
# In the order of the stored weights.
FEATURES = (
    *("mean width", "greatest width", "energy", "length", "length squared", "width by length"),
    *("width squared", "disagreement", "imputed fraction", "missing fraction", "open sides"),
    *("range", "total variation"),
    *(f"head {index}" for index in range(MAX_FEATURES)),
    *("sharpening", "distance from the head", "has a head", "has copies", "blind", "guided"),
    *("akin", "doubt", "confidence", "neighbours", "beats", "cost", "ectopy near", "wander"),
    *("stretch", "unrest", "premature", "oddness"),
    *KINDS,
    *("ectopy", "ectopy inside", "timing", "pause", "support", "drowned", "still"),
    *("unreadable beside", "blind beats"),
)


@dataclass(frozen=True)
class RawFills:
    """Ensembles of gaps in some `leads`, as calibration sees them."""

    ensembles: Ensembles
    leads: Sequence[Lead]

    @cached_property
    def kinds(self) -> np.ndarray:
        """(gaps,): places in `KINDS`."""
        by_lead = [list(KINDS).index(lead.kind.name) for lead in self.leads]
        return np.array(by_lead)[self.ensembles.gaps[:, 2]]

    @cached_property
    def seconds(self) -> Array:
        """(gaps,): the length, at the pace at which a model reads."""
        rates = np.array([lead.model_fs for lead in self.leads])
        seconds: Array = self.ensembles.rows.lengths / rates[self.ensembles.gaps[:, 2]]
        return seconds

    @cached_property
    def guided(self) -> Mask:
        """(gaps,): those whose beats were seen, or that other channels foretold."""
        return (self.ensembles.feature("has copies") > 0) & (self.ensembles.feature("blind") < 0.5)

    @cached_property
    def widths(self) -> Array:
        """(2, samples): the raw interval's half-widths, never zero."""
        even: Array = self.ensembles.rows.spread(EVEN_SHARE * self._width / 2 + LEAST_WIDTH)
        return self.ensembles.sides + even

    @property
    def errors(self) -> Array:
        """(gaps,): a normal error's mean size is a quarter of its 90% interval; sharpening adds."""
        return np.hypot((self._width + LEAST_WIDTH) / 4, self._sharpening)

    def terms(self) -> tuple[Array, Array]:
        """With which calibration sharpens and bulges the interval; its third term is a constant."""
        rows = self.ensembles.rows
        along = (rows.places + 0.5) / rows.spread(rows.lengths)
        mean = rows.spread((1 + EVEN_SHARE) * self._width / 2 + LEAST_WIDTH)
        return np.log(self.widths / mean), 4 * along * (1 - along) - 2 / 3

    def interval(self, weights: Array) -> Array:
        """(2, samples): its ends, for those (gaps, TERMS) of the terms. It holds the whole fill."""
        fills, (relative, bulge) = self.ensembles, self.terms()
        constant, sharpening, bulging = fills.rows.spread(weights.T)
        below, above = self.widths * np.exp(constant + sharpening * relative + bulging * bulge)
        lower, upper = fills.estimate - below, fills.estimate + above
        return np.array([np.minimum(lower, fills.whole), np.maximum(upper, fills.whole)])

    def features(self) -> Array:
        """(gaps, FEATURES)."""
        ensembles, rows, estimate = self.ensembles, self.ensembles.rows, self.ensembles.estimate
        width, length = np.log(self._width + LEAST_WIDTH), np.log(self.seconds)
        steps = np.abs(estimate - estimate[rows.neighbours[0]])
        reach = rows.reduce(np.maximum, estimate) - rows.reduce(np.minimum, estimate)
        of_the_shape = {
            "mean width": width,
            "greatest width": np.log(rows.reduce(np.maximum, ensembles.sides.sum(0)) + LEAST_WIDTH),
            "length": length,
            "length squared": length**2,
            "width by length": width * length,
            "width squared": width**2,
            "range": np.log(reach + LEAST_RANGE),
            "total variation": np.log(rows.reduce(np.add, steps) + LEAST_RANGE / 2),
            "sharpening": np.log(self._sharpening + LEAST_WIDTH),
            "blind beats": ensembles.feature("blind") * ensembles.feature("beats"),
        }
        kinds = {name: 1.0 * (self.kinds == place) for place, name in enumerate(map(str, KINDS))}
        known = ensembles.with_features(of_the_shape | kinds)
        return np.array([known.feature(name) for name in FEATURES]).T

    @cached_property
    def _width(self) -> Array:
        """(gaps,): the raw interval's mean."""
        return self.ensembles.rows.means(self.ensembles.sides.sum(0))

    @cached_property
    def _sharpening(self) -> Array:
        """(gaps,): the mean distance from the estimate to the whole completion."""
        return self.ensembles.rows.means(np.abs(self.ensembles.whole - self.ensembles.estimate))

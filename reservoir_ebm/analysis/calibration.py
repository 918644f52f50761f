"""From the signs of a figure's error to its 90% interval and a verdict.

On the log of the figure, each side of the interval reaches sqrt(sum((weight * sign)²)). The risks
that the rate and RMSSD are further off than `reliable` allows are logistic in the signs' logs.
`scripts/score_hrv.py --fit` learns both, for each source of beats.
"""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from reservoir_ebm.analysis.beats import Source
from reservoir_ebm.analysis.figures import FIGURES, OFFSETS, RATE, RMSSD, SIGNS
from reservoir_ebm.core.arrays import Array

STORED = Path(__file__).with_name("calibration.json")
RATE_WITHIN, RMSSD_WITHIN, RMSSD_WITHIN_MS = 0.02, 0.1, 3.0  # what `reliable` promises
JUDGED, NEGLIGIBLE = [RATE, RMSSD], 0.1
PLAIN_ERRORS = "missing", "mistimed"  # signs that are estimates of the error itself
MOST = np.where(np.array(FIGURES) == "pnn50_percent", 100, np.inf)


@dataclass(frozen=True)
class Calibration:
    """`weights` are (2, FIGURES, SIGNS), for below and above, and `slopes` (2, 1 + SIGNS).

    A row is `reliable` if its `risks` sum to no more than `allowed`.
    """

    weights: Array
    slopes: Array
    allowed: float

    def bounds(self, values: Array, signs: Array) -> Array:
        """(..., FIGURES) and (..., FIGURES, SIGNS) -> (2, ..., FIGURES)."""
        down, up = (np.linalg.norm(side * signs, axis=-1) for side in self.weights)
        bounds: Array = ((values + OFFSETS) * np.exp([-down, up]) - OFFSETS).clip(0, MOST)
        return bounds

    def risks(self, values: Array, signs: Array) -> Array:
        """(..., 2), of the rate and RMSSD; NaN for a figure that is.

        What is missing or mistimed may break the promise by itself, as few rows of the fit show.
        """
        risks = 1 / (1 + np.exp(-np.vecdot(predictors(values, signs), self.slopes)))
        missing, mistimed = (signs[..., JUDGED, SIGNS.index(name)] for name in PLAIN_ERRORS)
        return np.where(np.hypot(missing, mistimed) > room(values), 1, risks)


def room(values: Array) -> Array:
    """(..., 2): the share by which a `reliable` row's rate and RMSSD may be off."""
    rmssd = np.maximum(RMSSD_WITHIN, RMSSD_WITHIN_MS / (values[..., RMSSD] + 1e-9))
    return np.stack([RATE_WITHIN + 0 * values[..., RATE], rmssd], -1)


def predictors(values: Array, signs: Array) -> Array:
    """(..., 2, 1 + SIGNS): a constant, and the log of each sign over the `room`."""
    logs = np.log(signs[..., JUDGED, :] / room(values)[..., None] + NEGLIGIBLE)
    return np.insert(logs, 0, 1, -1)


@cache
def shipped(source: Source) -> Calibration:
    stored = json.loads(STORED.read_text("utf-8"))[source]
    weights = np.array([stored[name] for name in FIGURES]).swapaxes(0, 1)
    return Calibration(weights, np.array(stored["slopes"]), stored["allowed"])

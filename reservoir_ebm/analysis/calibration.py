"""From the signs of a figure's error to its 90% interval and a verdict.

On the log of the figure, each side of the interval reaches sqrt(sum((weight * sign)²)).
`scripts/score_hrv.py --fit` learns the weights, for each source of beats.
"""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from reservoir_ebm.analysis.beats import Source
from reservoir_ebm.analysis.figures import FIGURES, OFFSETS, RATE, RMSSD
from reservoir_ebm.core.arrays import Array

STORED = Path(__file__).with_name("calibration.json")
RATE_WITHIN, RMSSD_WITHIN, RMSSD_WITHIN_MS = 0.02, 0.1, 3.0  # what `reliable` promises
MOST = np.where(np.array(FIGURES) == "pnn50_percent", 100, np.inf)


@dataclass(frozen=True)
class Calibration:
    """`weights` are (2, FIGURES, SIGNS), for below and above.

    A row is `reliable` if its `excess` is at most `allowed`.
    """

    weights: Array
    allowed: float

    def bounds(self, values: Array, signs: Array) -> Array:
        """(..., FIGURES) and (..., FIGURES, SIGNS) -> (2, ..., FIGURES)."""
        down, up = (np.linalg.norm(side * signs, axis=-1) for side in self.weights)
        bounds: Array = ((values + OFFSETS) * np.exp([-down, up]) - OFFSETS).clip(0, MOST)
        return bounds


def excess(values: Array, others: Array) -> Array:
    """(..., 2): how far the rate and RMSSD are from `others`, over what `reliable` allows."""
    rate, rmssd = np.abs(values - others)[..., RATE], np.abs(values - others)[..., RMSSD]
    room = np.maximum(RMSSD_WITHIN * others[..., RMSSD], RMSSD_WITHIN_MS)
    return np.stack([rate / (RATE_WITHIN * others[..., RATE] + 1e-9), rmssd / room], -1)


@cache
def shipped(source: Source) -> Calibration:
    stored = json.loads(STORED.read_text("utf-8"))[source]
    weights = np.array([stored[name] for name in FIGURES]).swapaxes(0, 1)
    return Calibration(weights, stored["allowed"])

"""Seeded patterns of missing samples, on which fillers are compared."""

import numpy as np
from numpy.random import Generator

from reservoir_ebm.core.arrays import Indices, Mask
from reservoir_ebm.core.spans import mask_of, nearest
from reservoir_ebm.datasets import masks
from reservoir_ebm.errors import InputError

SCENARIOS = (
    "qrs-0.1",
    "qrs-0.2",
    "qrs-0.5",
    "random-0.2",
    "random-0.5",
    "random-1",
    "random-2",
    "random-5",
    "packets-0.3",
)
PACKET_S = 0.05


def parse(scenario: str) -> tuple[str, float]:
    """`qrs-S`: S seconds centred on a beat. `random-S`: anywhere. `one-S`: a single such gap.

    `packets-P`: a share P of the packets is lost.
    """
    kind, _, number = scenario.partition("-")
    most = {"qrs": 5.0, "random": 5.0, "one": np.inf, "packets": 0.9}.get(kind, 0.0)
    if not number.replace(".", "", 1).isdecimal() or not 0 < float(number) <= most:
        raise InputError(
            f"{scenario!r} is no scenario; give qrs-S or random-S, with up to 5 seconds, "
            "one-S, or packets-P, with a share up to 0.9"
        )
    return kind, float(number)


def hidden_samples(scenario: str, size: int, fs: float, beats: Indices, rng: Generator) -> Mask:
    """Gaps come every 6 s or four gap lengths, give or take a second; packets spare the ends."""
    kind, amount = parse(scenario)
    if kind == "packets":
        lost = masks.lost_packets(size, round(PACKET_S * fs), amount, rng)
        return lost & mask_of([round(fs), size - round(fs)], size)
    length = max(1, round(amount * fs))
    if kind == "one":
        room = size - length - 2 * (margin := round(fs / 2))
        start = margin + int(rng.integers(room)) if room > 0 else size
        return mask_of([start, start + length], size)
    spacing = masks.spacing_s(amount) * fs
    slots = np.arange(spacing, size - spacing / 2, spacing)
    centres = np.round(slots + rng.uniform(-1, 1, len(slots)) * fs)
    on_beats = kind == "qrs" and len(beats)
    return masks.centred(nearest(beats, centres) if on_beats else centres, length, size)

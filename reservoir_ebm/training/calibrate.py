"""Fitting a model's calibration, by filling validation data just as a user's would be filled."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
from numpy.random import Generator

from reservoir_ebm.core.arrays import Array, Mask
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.datasets import masks
from reservoir_ebm.datasets.noise import Noise
from reservoir_ebm.datasets.segments import Segment
from reservoir_ebm.evaluation.metrics import right_fills
from reservoir_ebm.imputation.imputer import Imputer, leads_of
from reservoir_ebm.imputation.lead import MIN_CONTEXT_S
from reservoir_ebm.imputation.model import Model
from reservoir_ebm.imputation.raw_fill import RawFill
from reservoir_ebm.training.samplers.episodes import SHORT_STRIP_S, excerpt, intact_stretches

PACKET_SHARE, SHORT_SHARE, QRS_SHARE = 0.1, 0.12, 0.15  # of strips
QRS_GAP_S = (0.06, 0.3)  # a gap that just hides a QRS complex is rare by chance, and the hardest

Case = tuple[RawFill, Array, bool]  # a raw, its truth, and whether it is right


def calibrate(
    model: Model,
    segments: Sequence[Segment],
    noise: Noise,
    *,
    gaps: int,
    guided_gaps: int,
    seconds: float,
    per_strip: int,
) -> None:
    """Whatever gaps the model was trained on, these are of every length, and anywhere."""
    stretches = intact_stretches(segments, MIN_CONTEXT_S + 0.4)
    with_others = [segment for segment in stretches if segment.leads.shape[1] > 1]
    for calibration, pool, wanted, guided in (
        (model.alone, stretches, gaps, False),
        (model.guided, with_others, guided_gaps, True),
    ):
        cases: list[Case] = []
        for attempt in count():
            if not pool or len(cases) >= wanted or attempt > 2 * wanted:
                break
            rng = np.random.default_rng([guided, attempt])
            dense = rng.random() < PACKET_SHARE
            length = rng.uniform(*SHORT_STRIP_S) if dense or rng.random() < SHORT_SHARE else seconds
            segment, beats_s = excerpt(pool, length, rng)
            hidden = _hidden(segment, np.round(beats_s * segment.fs).astype(np.int64), dense, rng)
            found = list(_cases(model, noise.added_to(segment, "val", rng), hidden, guided))
            cases += [found[at] for at in rng.permutation(len(found))[:per_strip]]
        if cases:
            calibration.fit(*zip(*cases, strict=True))


def _hidden(segment: Segment, beats: np.ndarray, dense: bool, rng: Generator) -> Mask:
    size, fs = len(segment.leads), segment.fs
    if dense:
        return masks.packets(size, fs, rng)
    if rng.random() < QRS_SHARE:
        return masks.scattered(size, fs, beats, masks.log_uniform(rng, *QRS_GAP_S), "r_peak", rng)
    length_s = min(masks.any_length_s(rng, fs), 5.0, segment.seconds - MIN_CONTEXT_S)
    hidden = masks.scattered(size, fs, beats, length_s, "mixed", rng)
    return masks.with_an_end(hidden, fs, length_s, rng) if rng.random() < 0.3 else hidden


def _cases(model: Model, segment: Segment, hidden: Mask, guided: bool) -> Iterator[Case]:
    damaged = segment.leads[:, : None if guided else 1].copy()
    damaged[hidden, 0] = np.nan
    raw_fills = next(Imputer(model).raw_fills(leads_of(damaged, segment.fs)))
    if not raw_fills:
        return
    filled = interpolate_linear(damaged[:, 0])
    for raw in raw_fills:
        filled[raw.start : raw.stop] = raw.values
    spans = np.array([(raw.start, raw.stop) for raw in raw_fills])
    for raw, right in zip(
        raw_fills, right_fills(filled, segment.signal, segment.fs, spans), strict=True
    ):
        if raw.guided == guided:
            yield raw, segment.signal[raw.start : raw.stop], bool(right)

"""What follows training when it began from a fitted model, and had little data to go by.

The start's calibration rests on far more gaps than a user brings, so it is kept. Only what the
user's patients agree on, beyond chance, is changed.
"""

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch

from reservoir_ebm.core.arrays import Array, Mask
from reservoir_ebm.core.gaps import MAX_GAP_S
from reservoir_ebm.core.spans import mask_of, spans_of
from reservoir_ebm.datasets import Noise, Segment, masks
from reservoir_ebm.evaluation.trial import Others, Outcome, Trial
from reservoir_ebm.imputation.imputer import Imputer
from reservoir_ebm.imputation.model import Model
from reservoir_ebm.training.calibrate import calibrate
from reservoir_ebm.training.samplers.episodes import excerpt, intact_stretches

BEYOND_CHANCE = 2.0  # standard errors
ENOUGH_TO_REFIT = 0.5  # of the gaps on which the start was calibrated
FEW_GAPS = 50  # with fewer, nothing is shifted
FEW_PATIENTS = 4  # with fewer, it is the strips that must agree
SHORTEST_STRIP_S = 3.0
RESAMPLES = 200
COVERAGE, RISK = 0.9, 0.05  # of an interval; and of a reliable fill's being wrong
POINTS = 16  # samples of each gap on which the interval is judged, so that all gaps weigh the same
LARGEST_SHIFT = np.array([1.0, 3.0, 1.0])  # in logs: of the error, the odds and the width


class _Misses(NamedTuple):
    """For each gap: how far its fill and its doubts were off."""

    error: Array  # of the estimate and the whole fill together, over the strip's spread
    over_expected: Array
    reliable: Mask
    right: Mask
    need: Array  # (gaps, points): the factor on the interval that would hold the truth

    @classmethod
    def of(cls, outcome: Outcome) -> "_Misses":
        """Of the gaps that were filled."""
        trial, result = outcome.trial, outcome.result
        points = np.linspace(trial.gaps[:, 0], trial.gaps[:, 1] - 1, POINTS).T.round().astype(int)
        estimate = result.estimate[points, 0]
        off = trial.truth[points] - estimate
        room = np.where(off > 0, result.upper[points, 0], result.lower[points, 0]) - estimate
        columns = (
            (outcome.errors + outcome.estimate_errors) / trial.truth.std(),
            outcome.errors / outcome.expected_errors,
            outcome.reliable,
            outcome.right,
            np.abs(off) / (np.abs(room) + 1e-12),
        )
        return cls._make(column[outcome.expected_errors > 0] for column in columns)

    @classmethod
    def joined(cls, parts: Sequence["_Misses"]) -> "_Misses":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))


def gain_over(
    start: Model, model: Model, segments: Sequence[Segment], noise: Noise, settings: dict[str, Any]
) -> tuple[float, bool]:
    """By what share `model`'s error is lower on the same gaps, and if that is beyond chance."""
    groups = _trials(segments, noise, settings, "none")
    before, after = ([part.error.sum() for part in _misses(m, groups)] for m in (start, model))
    if len(before) < 2:
        return 0.0, False
    ratios = np.log(after) - np.log(before)  # so that one noisy patient does not decide
    change, doubt = ratios.mean(), ratios.std(ddof=1) / np.sqrt(len(ratios))
    return float(-np.expm1(change)), bool(-change > BEYOND_CHANCE * doubt)


def take_fitted_parts(model: Model, start: Model) -> None:
    """Give the model all that was fitted to the start after its training."""
    for name, part in start.named_children():
        if part not in (start.reservoir, start.head):
            model.get_submodule(name).load_state_dict(part.state_dict())


def recalibrate(
    model: Model, segments: Sequence[Segment], noise: Noise, settings: dict[str, Any]
) -> None:
    """Shift the model's expected error, odds and interval, by one number each.

    With about as many gaps as it was fitted on, and a second of signal for each, all is fitted
    anew. For a kind that it does not know, the calibration is, but not the peaks.
    """
    gaps = min(settings["gaps"], sum(segment.seconds for segment in segments))
    if gaps >= ENOUGH_TO_REFIT * int(model.alone.gaps):
        calibrate(model, segments, noise, **settings)
        return
    if not all(model.alone.knows(segment.kind) for segment in segments):
        peaks = deepcopy(model.peaks)
        calibrate(model, segments, noise, **settings)
        model.peaks = peaks
        return
    calibrations: dict[Others, Any] = {"none": model.alone, "intact": model.guided}
    for others, calibration in calibrations.items():
        groups = _misses(model, _trials(segments, noise, settings, others))
        if calibration.fitted and groups[1:] and len(_Misses.joined(groups).error) >= FEW_GAPS:
            calibration.weights[-1, :3] += torch.from_numpy(_sure_shifts(groups)).float()


def _sure_shifts(groups: list[_Misses]) -> Array:
    """Each shift, less what chance could explain. No fill becomes reliable by better odds."""
    count, shifts = len(groups), _shifts(groups)
    resamples = np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
    doubts = np.std([_shifts([groups[n] for n in rows]) for rows in resamples], axis=0)
    doubts *= np.sqrt(count / (count - 1))
    kept = np.maximum(1 - (BEYOND_CHANCE * doubts) ** 2 / (shifts**2 + 1e-12), 0)
    return np.asarray(np.clip(kept * shifts, -LARGEST_SHIFT, LARGEST_SHIFT * [1, 0, 1]))


def _shifts(groups: list[_Misses]) -> Array:
    """In logs: of the expected error, of the odds of being right, and of the interval's width."""
    misses = _Misses.joined(groups)
    allowed, wrong = 1 + RISK * misses.reliable.sum(), 1 + (misses.reliable & ~misses.right).sum()
    width = np.quantile(misses.need, COVERAGE)
    return np.log(np.array([misses.over_expected.mean(), allowed / wrong, width + 1e-6]))


def _misses(model: Model, groups: list[list[Trial]]) -> list[_Misses]:
    """For each group in which the model fills a gap."""
    fill = Imputer(model).impute
    parts = (_Misses.joined([_Misses.of(trial.run(fill)) for trial in group]) for group in groups)
    return [part for part in parts if len(part.error)]


def _trials(
    segments: Sequence[Segment], noise: Noise, settings: dict[str, Any], others: Others
) -> list[list[Trial]]:
    """Strips with gaps of every length, grouped by patient, or else each by itself."""
    pools, groups = defaultdict(list), defaultdict(list)
    for stretch in intact_stretches(segments, SHORTEST_STRIP_S):
        if others == "none" or stretch.leads.shape[1] > 1:
            pools[stretch.patient].append(stretch)
    patients, rng, strips = list(pools), np.random.default_rng(0), 0
    wanted = settings["gaps" if others == "none" else "guided_gaps"]
    while patients and wanted > 0:
        patient, strips = patients[strips % len(patients)], strips + 1
        strip, beats_s = excerpt(pools[patient], settings["seconds"], rng)
        strip, size = noise.added_to(strip, "val", rng), len(strip.leads)
        beats = np.round(beats_s * strip.fs).astype(np.int64)
        length_s = masks.any_length_s(rng, strip.fs, MAX_GAP_S)
        gaps = spans_of(masks.scattered(size, strip.fs, beats, length_s, "mixed", rng))
        gaps = gaps[np.sort(rng.permutation(len(gaps))[: settings["per_strip"]])]
        trial = Trial(strip.leads, strip.fs, mask_of(gaps, size), others, strip.kinds)
        groups[patient if len(patients) >= FEW_PATIENTS else str(strips)].append(trial)
        wanted -= max(len(gaps), 1)
    return list(groups.values())

"""What follows training when it began from a fitted model, and had little data to go by.

The start's blend, peaks and calibration rest on far more gaps than a user brings, so they are
kept. Only what the user's patients agree on, beyond chance, is changed.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import expit

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.datasets.noise import Noise
from reservoir_ebm.datasets.segments import Segment
from reservoir_ebm.imputation.calibration.verdicts import CHANCES, COVERAGE, MIN_GAPS, POINTS
from reservoir_ebm.imputation.lead import MIN_CONTEXT_S
from reservoir_ebm.imputation.model import Model
from reservoir_ebm.training.calibrate import FilledStrip, calibrate, filled_strip, related_leads
from reservoir_ebm.training.samplers.episodes import intact_stretches

BEYOND_CHANCE = 2.0  # standard errors
ENOUGH_TO_REFIT = 0.5  # of the gaps on which the start was calibrated
FEW_PATIENTS = 4  # with fewer, it is the strips that must agree
RESAMPLES = 200
LARGEST_SHIFT = np.array([1.0, 3.0, 1.0])  # in logs: of the error, the odds and the width


class _Misses(NamedTuple):
    """For each gap: how far its fill and its doubts were off."""

    error: Array  # of the estimate and the whole fill together, in the signal's height
    over_expected: Array
    chance: Array  # of being right
    right: Array
    need: Array  # (gaps, points): the factor on the interval that would hold the truth


def gain_over(
    start: Model, model: Model, segments: Sequence[Segment], noise: Noise, settings: dict[str, Any]
) -> tuple[float, bool]:
    """By what share `model`'s error is lower on the same gaps, and if that is beyond chance."""
    before, after = (
        [group.error.sum() for group in _misses(each, segments, noise, settings, guided=False)]
        for each in (start, model)
    )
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
    anew. For a kind that it does not know, the calibration is, but not the blend or the peaks.
    """
    gaps = min(settings["gaps"], sum(segment.seconds for segment in segments))
    if gaps >= ENOUGH_TO_REFIT * int(model.alone.gaps):
        calibrate(model, segments, noise, **settings)
        return
    if not all(model.alone.knows(segment.kind) for segment in segments):
        peaks = deepcopy(model.peaks)
        calibrate(model, segments, noise, **settings | {"blend": False})
        model.peaks = peaks
        return
    for calibration, guided in ((model.alone, False), (model.guided, True)):
        groups = _misses(model, segments, noise, settings, guided) if calibration.fitted else []
        if len(groups) > 1 and sum(len(group.error) for group in groups) >= MIN_GAPS:
            calibration.weights[-1, :3] += torch.from_numpy(_sure_shifts(groups)).float()


def _sure_shifts(groups: list[_Misses]) -> Array:
    """Each shift, less what chance could explain. No fill becomes reliable by better odds."""
    count, shifts = len(groups), _shifts(groups)
    resamples = np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
    doubts = np.std([_shifts([groups[n] for n in rows]) for rows in resamples], axis=0)
    doubts *= np.sqrt(count / (count - 1))
    kept = np.maximum(1 - (BEYOND_CHANCE * doubts) ** 2 / (shifts**2 + 1e-12), 0)
    return np.clip(kept * shifts, -LARGEST_SHIFT, LARGEST_SHIFT * [1, 0, 1])


def _shifts(groups: list[_Misses]) -> Array:
    misses = _joined(groups)
    trusted = misses.chance >= min(CHANCES)
    wrong, foreseen = (1 + np.sum(1 - each[trusted]) for each in (misses.right, misses.chance))
    width = np.quantile(misses.need, COVERAGE)
    return np.log([misses.over_expected.mean(), foreseen / wrong, width + 1e-6])


def _misses(
    model: Model, segments: Sequence[Segment], noise: Noise, settings: dict[str, Any], guided: bool
) -> list[_Misses]:
    """By patient, or else by strip."""
    pools = defaultdict(list)
    for stretch in intact_stretches(segments, MIN_CONTEXT_S + 0.4):
        if related_leads(stretch) or not guided:
            pools[stretch.patient].append(stretch)
    patients, groups = list(pools), defaultdict(list)
    wanted = settings["guided_gaps" if guided else "gaps"]
    for attempt in range(2 * wanted * bool(pools)):
        patient, rng = patients[attempt % len(patients)], np.random.default_rng([guided, attempt])
        strip = filled_strip(
            model, pools[patient], noise, settings["seconds"], settings["per_strip"], guided, rng
        )
        for misses in _of_strip(model, strip, guided) if strip.evidence else ():
            groups[patient if len(patients) >= FEW_PATIENTS else attempt].append(misses)
        if (wanted := wanted - len(strip.evidence)) <= 0:
            break
    return list(map(_joined, groups.values()))


def _joined(groups: Sequence[_Misses]) -> _Misses:
    return _Misses(*map(np.concatenate, zip(*groups, strict=True)))


def _of_strip(model: Model, strip: FilledStrip, guided: bool) -> Iterator[_Misses]:
    calibration = model.guided if guided else model.alone
    for raw, truth, right in strip.cases(model):
        if raw.batch.first.guided != guided:
            continue
        fills, rows = calibration(raw), raw.batch.rows
        values, lower, upper, estimate = np.hstack(
            [(each.values, each.lower, each.upper, each.estimate) for each in fills]
        )
        whole, off = rows.means(np.abs(truth - values)), truth - estimate
        room = np.where(off > 0, upper, lower) - estimate
        yield _Misses(
            (whole + rows.means(np.abs(off))) / raw.batch.heights,
            whole / [each.gap.expected_error for each in fills],
            expit(calibration.scores(raw.features())[:, 1]),
            right.astype(np.float64),
            (np.abs(off) / (np.abs(room) + 1e-12))[rows.points(POINTS)],
        )

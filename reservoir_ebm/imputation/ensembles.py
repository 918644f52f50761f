"""Fills before calibration, and how two sets of neighbours make one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from reservoir_ebm.beats.lattice import uniforms_at
from reservoir_ebm.core.arrays import Array, Array32, Indices, Signal
from reservoir_ebm.core.ragged import Ragged
from reservoir_ebm.core.running import box_means
from reservoir_ebm.heads.energy import EnergyOf

SLOPE_S, LOCAL_S, BEAT_S, SLOW_S = 0.012, 0.025, 0.12, 0.08  # on each side of a sample
Z_95 = 1.645
LEAST_WIDTH = 1e-3  # in QRS heights
SAME = 0.25  # the share by which an estimate's steepness may differ from whole beats', and stand
FAR_SURER = 2.5  # a fill that is this much narrower than the copies draws their members closer
QUIET = 1.0  # QRS heights a second: a gentler slope is noise


@dataclass(frozen=True)
class Ensembles:
    """Of some `gaps`, whose rows are `start, stop, lead`. Their samples lie end to end, as `rows`.

    All is in QRS heights. `whole` is the most plausible completion, and `estimate` has the least
    error. `sides` (2, samples) reach below and above that, to the ends of a raw 90% interval. Each
    gap has its `members`, whole alternatives with `weights`, and may have a head's own `energy`.
    `features`, by name, are what calibration goes by: one number for each gap.
    """

    gaps: Indices
    whole: Array
    estimate: Array
    sides: Array
    members: Sequence[Signal]
    weights: Sequence[Array]
    energies: Sequence[EnergyOf | None]
    features: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def joined(cls, parts: Sequence["Ensembles"]) -> "Ensembles":
        """A feature that a part lacks is 0 for its gaps."""
        names = {name for part in parts for name in part.features}
        return cls(
            np.concatenate([part.gaps for part in parts]),
            np.concatenate([part.whole for part in parts]),
            np.concatenate([part.estimate for part in parts]),
            np.concatenate([part.sides for part in parts], 1),
            [members for part in parts for members in part.members],
            [weights for part in parts for weights in part.weights],
            [energy for part in parts for energy in part.energies],
            {name: np.concatenate([part.feature(name) for part in parts]) for name in names},
        )

    @cached_property
    def rows(self) -> Ragged:
        return Ragged(self.gaps[:, 1] - self.gaps[:, 0])

    @property
    def keys(self) -> list[tuple[int, int]]:
        """Each gap's lead and first sample."""
        return list(zip(self.gaps[:, 2].tolist(), self.gaps[:, 0].tolist(), strict=True))

    def feature(self, name: str) -> Array:
        return self.features.get(name, np.zeros(len(self.gaps)))

    def with_features(self, features: dict[str, Array]) -> "Ensembles":
        return replace(self, features=self.features | features)

    def __getitem__(self, rows: Indices) -> "Ensembles":
        at, chosen = self.rows.samples_of(rows), rows.tolist()
        return Ensembles(
            self.gaps[rows],
            self.whole[at],
            self.estimate[at],
            self.sides[:, at],
            [self.members[row] for row in chosen],
            [self.weights[row] for row in chosen],
            [self.energies[row] for row in chosen],
            {name: values[rows] for name, values in self.features.items()},
        )


def merged(
    by_head: Sequence[Ensembles], by_others: Sequence[Ensembles], fs: float
) -> list[Ensembles]:
    """Each gap once: as the head filled it, as its beats or other channels did, or from both."""
    if not by_head or not by_others:
        return [*by_head, *by_others]
    head, others = Ensembles.joined(by_head), Ensembles.joined(by_others)
    rows = {key: row for row, key in enumerate(head.keys)}
    twins = np.array([rows.get(key, -1) for key in others.keys])
    both = np.flatnonzero(twins >= 0)
    alone = [head[np.setdiff1d(np.arange(len(rows)), twins)], others[np.flatnonzero(twins < 0)]]
    return [*alone, _pooled(head[twins[both]], others[both], fs)] if len(both) else alone


def _pooled(head: Ensembles, copies: Ensembles, fs: float) -> Ensembles:
    """With h the head's estimate and c the copies', whose whole beats are w:

        estimate = c + α (h - c),    α = width(c)² / (width(c)² + width(h)²)
        whole    = the estimate where that is as steep as w, and else w + slow(α (h - c))

    A head that gives no neighbours keeps its estimate, unless the gap's beats were seen.
    """

    def smooth(values: Signal, half_s: float) -> Signal:
        return box_means(values.astype(np.float32), round(half_s * fs), head.rows)

    own, theirs = np.square(
        smooth(np.array([head.sides.sum(0), copies.sides.sum(0)]), LOCAL_S) + LEAST_WIDTH
    )
    pooling = head.rows.spread(
        (head.feature("has neighbours") > 0) | (copies.feature("blind") < 0.5)
    )
    share, apart = np.where(pooling, theirs / (own + theirs), 1), head.estimate - copies.estimate
    estimate = copies.estimate + share * apart
    whole = copies.whole + smooth(share * apart, SLOW_S) * pooling
    beside = smooth(np.array([estimate, whole]), SLOPE_S)[:, head.rows.neighbours]
    slopes = beside[:, 1] - beside[:, 0]
    blurred, sharp = np.sqrt(np.abs(smooth(np.square(slopes * fs), 2 * LOCAL_S)))
    power, lacking = smooth(np.square([np.maximum(blurred, sharp), blurred - sharp]), BEAT_S)
    differs = lacking / (power + QUIET**2) / SAME**2
    whole += np.exp(-(differs**4)) * (estimate - whole)
    sides = copies.sides + share * (head.sides - copies.sides + 2 * (1 - share) * np.abs(apart))
    narrowing = FAR_SURER * head.rows.means(sides.sum(0)) / head.rows.means(np.sqrt(theirs))
    pooled, copied = (head.rows.split(curve.astype(np.float32)) for curve in (whole, copies.whole))
    members = [
        new + min(kept, 1.0) * (drawn - old)
        for new, old, drawn, kept in zip(
            pooled, copied, copies.members, narrowing.tolist(), strict=True
        )
    ]
    distance = {"distance from the head": np.log(head.rows.means(np.abs(apart)) + LEAST_WIDTH)}
    features = head.features | copies.features | distance
    return Ensembles(
        head.gaps, whole, estimate, sides, members, copies.weights, head.energies, features
    )


def smooth_noise(places: Array, count: int, seed: int) -> Array32:
    """(count, places) of unit variance, which is new at each whole number."""
    knot, along = np.divmod(places, 1)
    knots, inverse = np.unique(knot, return_inverse=True)
    uniforms = uniforms_at(np.r_[knots, knots + 1], count, seed + 2).T.astype(np.float32)
    before, after = np.split((2 * uniforms - 1) * 3**0.5, 2, 1)
    angle = (along * np.pi / 2).astype(np.float32)
    noise: Array32 = before[:, inverse] * np.cos(angle) + after[:, inverse] * np.sin(angle)
    return noise

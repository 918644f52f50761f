"""The fills of the gaps in one heart's leads, from its other beats."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.beats.lattice import SPREAD, uniforms_at
from reservoir_ebm.beats.tracking import Track
from reservoir_ebm.core.arrays import Array, Array32, Indices, Mask, Spans
from reservoir_ebm.core.ragged import Ragged
from reservoir_ebm.core.running import running_total
from reservoir_ebm.core.spans import chunks, each_overlapping, lengths_of, samples_in, union
from reservoir_ebm.heads.adjustment import band_means
from reservoir_ebm.heads.strip import BRIDGED, MEASURED
from reservoir_ebm.imputation.cycles.baseline import across, wander
from reservoir_ebm.imputation.cycles.copying import SOURCE_WEIGHTS, Canvas
from reservoir_ebm.imputation.cycles.cycles import Cycles
from reservoir_ebm.imputation.cycles.neighbours import find_neighbours
from reservoir_ebm.imputation.cycles.retiming import retime
from reservoir_ebm.imputation.ensembles import Z_95, Ensembles, smooth_noise
from reservoir_ebm.imputation.excerpt import Excerpt

FLANK_S = 0.3  # copied beside a gap too, to learn how the copy differs from the lead
EDGE_S, WANDER_S = 0.01, 0.7  # in which a member comes back to the fill; and its baseline turns
BEATS_AT_ONCE, SAMPLES_AT_ONCE = 256, 1 << 21
MOST_TASKS, FEW_OTHERS = 8, 3
CLEAR = 0.3  # the trust from which a lead's samples may be compared
FLOOR = 0.003


class _Task(NamedTuple):
    """Gaps of one lead, and the `others` of its kind that saw them all."""

    lead: int
    gaps: Spans
    others: Indices


@dataclass(frozen=True)
class Heart:
    """The leads of a `track`, in its order and in step. Each fill has so many `members`."""

    excerpt: Excerpt
    track: Track
    members: int
    seed: int

    @cached_property
    def beats(self) -> Array:
        return self._own(self.track.timing.times).clip(0, self.excerpt.values.shape[1] - 1)

    def fills(self, gaps: Sequence[Spans]) -> Iterator[Ensembles]:
        """For each lead's gaps, in the excerpt's samples."""
        by_kind: dict[str, list[_Task]] = defaultdict(list)
        for lead, own in enumerate(gaps):
            by_kind[self.excerpt.leads[lead].kind.name] += self._tasks(lead, own)
        at_once = max(SAMPLES_AT_ONCE // (self._clear.shape[1] * (1 + self.members)), 1)
        for tasks in by_kind.values():
            for batch in chunks(len(tasks), size=at_once):
                yield self._fills(tasks[batch])

    @property
    def _fs(self) -> float:
        return self.excerpt.leads[0].model_fs

    def _own(self, samples: Array) -> Array:
        return samples - int(self.excerpt.offsets[0])

    @cached_property
    def _trust(self) -> Array32:
        """(leads, frames), from 0 to 1 whatever their kind."""
        precisions = np.array([[lead.kind.precision] for lead in self.excerpt.leads], np.float32)
        return self.track.evidence.trust / precisions

    @cached_property
    def _clear(self) -> Mask:
        """(leads, samples): what is readable; or all that was measured, where no lead is."""
        clear = self._trust > CLEAR
        clear |= ~clear.any(0) & ~self.track.evidence.blind
        edges = self._own(self.track.samples(np.arange(1, clear.shape[1]) - 0.5))
        size = self.excerpt.values.shape[1]
        counts = np.diff(np.ceil(edges).clip(0, size).astype(np.int64), prepend=0, append=size)
        measured: Mask = self.excerpt.source == MEASURED
        return measured & clear.repeat(counts.astype(np.int64), 1)

    @cached_property
    def _akin(self) -> Mask:
        """(leads, leads): whether two are of one kind."""
        names = np.array([lead.kind.name for lead in self.excerpt.leads])
        akin: Mask = names == names[:, None]
        return akin

    @cached_property
    def _waves(self) -> Array32:
        values = self.excerpt.values
        return values - wander(values, self.excerpt.source == MEASURED, self.beats)

    @cached_property
    def _cycles(self) -> Cycles:
        return Cycles.of(self.beats, self._waves, self._clear, self._fs)

    @cached_property
    def _clear_before(self) -> Indices:
        return running_total(self._clear)

    def _tasks(self, lead: int, gaps: Spans) -> list[_Task]:
        """A task costs as much as the excerpt is long, so rare sets of survivors are cut short."""
        reached = self._clear_before[:, gaps.clip(0, self._clear.shape[1])]
        surviving = (reached[..., 1] - reached[..., 0] == lengths_of(gaps)).T & self._akin[lead]
        if len(alike := _equal_rows(surviving)) > MOST_TASKS:
            rare, order = np.concatenate(alike[1:])[:, None], self._cycles.most_alike[lead]
            surviving[rare, order] &= surviving[rare, order].cumsum(1) <= FEW_OTHERS
            alike = _equal_rows(surviving)
        return [_Task(lead, gaps[rows], surviving[rows[0]].nonzero()[0]) for rows in alike]

    def _unexplained(self, tasks: Sequence[_Task]) -> tuple[Array32, Array32, NDArray[np.uint8]]:
        """Each task's values, wave and source, less what its other leads explain linearly."""
        excerpt, leads = self.excerpt, [task.lead for task in tasks]
        values, waves, source = excerpt.values[leads], self._waves[leads], excerpt.source[leads]
        for row, (lead, _, others) in enumerate(tasks):
            if len(others) and (gains := self._cycles.gains(lead, others)).any():
                source[row, (excerpt.source[others] != MEASURED).any(0)] = BRIDGED
                values[row] -= gains @ excerpt.values[others]
                waves[row] -= gains @ self._waves[others]
        return values, waves, source

    def _copied(
        self, leads: Indices, waves: Array32, source: NDArray[np.uint8], gaps: Spans, tasks: Indices
    ) -> tuple[Array32, Array]:
        """`Canvas.rows` in and beside the gaps; and the worst cost and lumpiness of their beats."""
        cycles, size, flank = self._cycles, waves.shape[1], round(FLANK_S * self._fs)
        origins = size * np.arange(len(waves))[:, None]
        wanted = union((gaps + np.array([-flank, flank])).clip(0, size) + origins[tasks])
        spans = cycles.spans + origins[..., None]
        owners, targets = samples_in(wanted, spans[..., 0], spans[..., 1]).nonzero()
        intact = cycles.intact(SOURCE_WEIGHTS.take(source))
        qualities = self.track.evidence.trust.mean(1)
        canvas, facts = Canvas(waves, source, wanted, cycles, self.members), []
        for batch in chunks(len(targets), size=BEATS_AT_ONCE):
            found = find_neighbours(
                cycles,
                leads,
                owners[batch],
                targets[batch],
                intact,
                qualities,
                self._akin[leads[0]],
            )
            frames = self.track.evidence.first + self.track.frames[found.targets]
            canvas.add(found, uniforms_at(frames, self.members, self.seed + 1))
            facts.append([found.cost, np.square(found.weights).sum(1)])
        by_target = np.concatenate(facts, 1).T
        touched = each_overlapping(spans[owners, targets], gaps + origins[tasks])
        return canvas.rows(), np.array([by_target[part].max(0) for part in touched]).T

    def _fills(self, jobs: Sequence[_Task]) -> Ensembles:
        """fill = what the surviving leads explain + the copied beats + the wander that is left."""
        leads = np.array([job.lead for job in jobs])
        gaps = np.concatenate([job.gaps for job in jobs])
        tasks = np.arange(len(jobs)).repeat([len(job.gaps) for job in jobs])
        values, waves, source = self._unexplained(jobs)
        copied, (cost, lumpiness) = self._copied(leads, waves, source, gaps, tasks)
        level, deviation, sizes = across(
            values - copied[0], source == MEASURED, gaps, tasks, self._fs
        )

        rows = Ragged(lengths_of(gaps))
        task, at = rows.spread(tasks), rows.spread(gaps[:, 0]) + rows.places
        level += self.excerpt.values[leads[task], at] - values[task, at]
        whole, half_width = copied[:2, task, at]
        rhythms = self._retimed(copied[:1], gaps, tasks, SPREAD, None)
        evenly = np.full_like(rhythms, 1 / SPREAD)
        middle, low, high = band_means(rhythms[None], evenly[None])[0]
        sides = np.sqrt(
            half_width**2 + (Z_95 * deviation) ** 2 + np.square([middle - low, high - middle])
        )

        inward = np.minimum(rows.places + 1, rows.spread(rows.lengths) - rows.places) / self._fs
        others = self._retimed(copied[2:], gaps, tasks, self.members, self.seed) - whole
        others *= (1 - np.exp(-inward / EDGE_S)).astype(np.float32)
        seconds = (at + self.excerpt.offsets[leads[task]]) / self._fs
        others += deviation.astype(np.float32) * smooth_noise(
            seconds / WANDER_S, self.members, self.seed
        )
        features = {
            "has copies": np.ones(len(gaps)),
            "neighbours": -np.log(lumpiness),
            "cost": np.log(cost + FLOOR),
            "wander": np.log(sizes + FLOOR),
            "blind": rows.means(self.track.evidence.blind[self._frames(at)]),
        }
        curves = np.array([level + whole, level + middle, *sides])
        return self.excerpt.ensembles(
            np.c_[gaps, leads[tasks]], curves, curves[0].astype(np.float32) + others, features
        )

    def _frames(self, samples: Indices) -> Indices:
        frames = (samples - self._own(self.track.samples(np.zeros(1)))) / self.track.frame
        return np.rint(frames).astype(np.int64).clip(0, len(self.track.evidence.blind) - 1)

    def _retimed(
        self, waves: Array32, gaps: Spans, tasks: Indices, count: int, seed: int | None
    ) -> Array32:
        """(count, samples): the waves, one or `count`, each with the beats of one draw."""
        track, retimed = self.track, []
        spans = self._own(track.samples(track.unsure.spans))
        drawn = self._own(track.drawn(count, seed))
        for near, (start, stop), task in zip(
            each_overlapping(spans, gaps), gaps.tolist(), tasks, strict=True
        ):
            retimed.append(waves[:, task, start:stop].repeat(count // len(waves), 0))
            for span in range(near.start, near.stop):
                times = drawn[:, track.edges[span] : track.edges[span + 1]]
                retime(waves[:, task], self.beats, spans[span], times, start, retimed[-1])
        return np.concatenate(retimed, 1)


def _equal_rows(rows: Mask) -> list[list[int]]:
    """Which rows are the same, the commonest first."""
    alike = defaultdict(list)
    for index, row in enumerate(rows):
        alike[row.tobytes()].append(index)
    return sorted(alike.values(), key=len, reverse=True)

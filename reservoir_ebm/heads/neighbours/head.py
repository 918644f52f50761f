"""What the memory head and the state-space head share: all but how states become keys."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

import numpy as np
import torch
from torch import Tensor, nn

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.spans import chunks
from reservoir_ebm.errors import InputError
from reservoir_ebm.heads.adjustment import crps
from reservoir_ebm.heads.base import Head
from reservoir_ebm.heads.negatives import NEGATIVES, Negatives, checked_negatives, margin_loss
from reservoir_ebm.heads.neighbours.carrying import carried_keys
from reservoir_ebm.heads.neighbours.context import Context
from reservoir_ebm.heads.neighbours.ensemble import Ensemble
from reservoir_ebm.heads.neighbours.matching import FLOOR, Matcher
from reservoir_ebm.heads.neighbours.weighting import Weighting
from reservoir_ebm.heads.strip import Completion, Strip
from reservoir_ebm.reservoirs import Reservoir

Encoded = list[tuple[Context, Tensor]]  # each with what `read` gave

START_STEPS = 60_000  # of signal, on which the basis is found
WHITE_SIZE, SIZE_POWER = (
    1 / 8,
    0.2,
)  # of its axes; the metric starts by giving back part of each size
LOSS_FLOOR = 0.003
GAPS_AT_ONCE = 96
DRAFT_COUNTS, DRAFT_MEMBERS = (2, 3, 3), 4  # a draft also looks half as far


class NeighbourHead(Head[Encoded]):
    """Search, adjust, weigh. `conf/head/memory.yaml` explains each setting.

    A key sums up the signal before a moment, or after it. It is linear in the reservoir's states,
    through a fixed `basis` and a trained `metric`, each with a first axis for the two ways in time.
    """

    inputs, gain = 2, 1.0  # of the drive
    basis: Tensor

    def __init__(
        self,
        *,
        fs: float = 120.0,
        reach_s: float = 60.0,
        rank: int = 32,
        candidates: Sequence[int] = (40, 16, 16),
        members: int | None = None,
        hidden: int = 64,
        passes: int = 2,
        scored_samples: int = 24,
        negatives: Sequence[str] = NEGATIVES,
        margin: float = 0.3,
        contrastive_weight: float = 0.05,
    ) -> None:
        super().__init__()
        if rank < 1 or rank % 4:
            raise InputError(f"head.rank is {rank}; give a multiple of 4")
        if len(candidates) != 3 or min(candidates) < 0 or candidates[0] < 2:
            raise InputError("head.candidates must be three counts, the first at least 2")
        if members is not None and members < 2:
            raise InputError(f"head.members is {members}; give 2 or more, or null for all")
        if reach_s < 1 or passes < 1:
            raise InputError("head.reach_s and head.passes must be at least 1")
        self.fs, self.reach_s, self.passes = fs, reach_s, passes
        self.counts, self.members = np.array(candidates), members
        self.scored_samples, self.contrastive_weight = scored_samples, contrastive_weight
        self.negatives, self.margin = checked_negatives(negatives), margin
        self.register_buffer("basis", torch.empty(0))
        self.metric = nn.Parameter(torch.empty(0))
        self.matcher, self.weigher = Matcher(rank, hidden), Weighting(rank, hidden)
        self.residual.requires_grad_()

    def identify(self, reservoir: Reservoir, drives: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """One way's axes, (units, ..., n), and their variances, from (time, inputs) drives."""
        raise NotImplementedError

    def read(self, reservoir: Reservoir, drive: Tensor) -> Tensor:
        """(2, leads, time, inputs) -> (2, leads, time, features), with no trained weight."""
        raise NotImplementedError

    def projection(self) -> Tensor:
        """(2, features, rank): from what `read` gave to keys."""
        raise NotImplementedError

    def keys(self, reservoir: Reservoir, drive: Tensor) -> Tensor:
        """(2, leads, rank, time): both in one, which is quicker."""
        raise NotImplementedError

    def start(
        self, reservoir: Reservoir, batches: Sequence[tuple[Sequence[Strip], Sequence[Array]]]
    ) -> None:
        contexts = self._contexts([strip for strips, _ in batches for strip in strips])
        drives = [drive for context in contexts for drive in self._drive(context).unbind(1)]
        drives = [drive[:, : START_STEPS // len(drives)] for drive in drives]
        bases, metrics = [], []
        for way in range(2):
            axes, variances = self.identify(reservoir, [drive[way] for drive in drives])
            variances = variances + FLOOR * (variances[0] + FLOOR)
            bases.append(WHITE_SIZE * axes / variances.sqrt())
            leading = torch.eye(len(variances), self.matcher.rank).to(axes)
            metrics.append(2 * leading * (variances / variances[0])[:, None] ** SIZE_POWER)
        self.basis, self.metric.data = torch.stack(bases), torch.stack(metrics)

    def encode(self, reservoir: Reservoir, strips: Sequence[Strip]) -> Encoded:
        contexts = self._contexts(strips)
        return [(context, self.read(reservoir, self._drive(context))) for context in contexts]

    def losses(
        self, features: Encoded, truths: Sequence[Array], generator: torch.Generator
    ) -> dict[str, Tensor]:
        """The members' CRPS, as a log so that noisy records do not dominate, and the margin."""
        scores, margins, remaining = [], [], iter(truths)
        for context, states in features:
            hidden = context.hidden(remaining)
            ensemble = self._ensemble(context, self._projected(states), slice(None), None)
            scores.append(self._crps(ensemble, hidden, generator))
            margins.append(self._margin(ensemble, hidden, context.fs, generator))
        by_gap = torch.stack([(score + LOSS_FLOOR).log().mean() for score in scores]).mean()
        by_strip = torch.stack([(score.mean() + LOSS_FLOOR).log() for score in scores]).mean()
        contrastive = torch.stack(margins).mean()
        return {
            "crps": torch.cat(scores).mean(),
            "contrastive": contrastive,
            "loss": (by_gap + by_strip) / 2 + self.contrastive_weight * contrastive,
        }

    @torch.no_grad()
    def complete(self, features: Encoded) -> list[Completion]:
        keyed = ((context, self._projected(states)) for context, states in features)
        return [done for context, keys in keyed for done in self._completions(context, keys)]

    @torch.no_grad()
    def fill(
        self, reservoir: Reservoir, strips: Sequence[Strip], draft: bool = False
    ) -> list[Completion]:
        completions: list[Completion] = []
        for context in self._contexts(strips):
            keys = carried_keys(context, self._drive(context), partial(self._keys, reservoir))
            completions += self._completions(context, keys, draft)
        return completions

    def drive(self, strip: Strip) -> Tensor:
        return self._drive(Context([strip], self.fs))[0, 0]

    def _drive(self, context: Context) -> Tensor:
        return self.gain * self.tensor(context.drive()[..., : self.inputs])

    def _contexts(self, strips: Sequence[Strip]) -> Iterator[Context]:
        def samples(strip: Strip) -> tuple[float, int, int]:
            return strip.fs, strip.offset, len((strip.wider or strip).values)

        return (Context(list(alike), self.fs) for _, alike in groupby(strips, samples))

    def _projected(self, states: Tensor) -> Tensor:
        """(2, leads, rank, time), with the backward keys too in the order of time."""
        forward, backward = self.projection()[:, None].mT @ states.mT
        return torch.stack([forward, backward.flip(-1)])

    def _keys(self, reservoir: Reservoir, drive: Tensor) -> Tensor:
        """The same from the drive. Keys are large, so they are turned in place, row by row."""
        keys = self.keys(reservoir, drive).contiguous()
        for row in keys[1].flatten(0, 1):
            row.copy_(row.flip(0))
        return keys

    def _ensemble(
        self, context: Context, keys: Tensor, rows: slice, members: int | None, draft: bool = False
    ) -> Ensemble:
        reach = round(self.reach_s * self.fs) // (2 if draft else 1)
        counts = np.minimum(self.counts, DRAFT_COUNTS) if draft else self.counts
        matches = self.matcher.forward(context, keys, rows, reach, counts)
        return self.weigher.forward(context, matches, DRAFT_MEMBERS if draft else members)

    def _completions(
        self, context: Context, keys: Tensor, draft: bool = False
    ) -> Iterator[Completion]:
        for rows in chunks(len(context.gaps), size=GAPS_AT_ONCE):
            yield from self._ensemble(context, keys, rows, self.members, draft).completions(draft)

    def _crps(self, ensemble: Ensemble, hidden: list[Array], generator: torch.Generator) -> Tensor:
        """(gaps,): at samples that are spread over each gap at random."""
        gaps, count = ensemble.matches.gaps, self.scored_samples
        jitter = torch.rand(len(gaps), count, generator=generator).numpy()
        inside = ((np.arange(count) + jitter) / count * np.diff(gaps)).astype(np.int64)
        _, members, weights = ensemble.at(gaps[:, :1] + inside.astype(float), np.arange(len(gaps)))
        return crps(
            members, weights, self.tensor(np.array(list(map(np.take, hidden, inside))))
        ).mean(1)

    def _margin(
        self, ensemble: Ensemble, hidden: list[Array], fs: float, generator: torch.Generator
    ) -> Tensor:
        """Of one gap, against each kind of wrong completion. It trains the residual model."""
        rows = torch.randint(len(hidden), (1,), generator=generator).numpy()
        with torch.no_grad():
            members, _, _ = ensemble.at(np.arange(*ensemble.matches.gaps[rows[0]])[None], rows)
            members, weights = members[:, : self.members], ensemble.chances()[rows, : self.members]
        truth, weights = self.tensor(hidden[rows[0]][None]), (weights / weights.sum()).float()
        length = torch.full((1, 1), truth.shape[1], device=truth.device)
        wrong = Negatives(truth, weights @ members[0], truth[:, :1], length, fs, generator)
        values = torch.cat([truth[:, None], wrong.of_kinds(self.negatives)], 1)
        energies = self.residual(values, members, weights, fs)
        return margin_loss(energies[:, :1], energies[:, 1:], self.margin)

"""The memory energy head: a gap is filled from the stretches of the same lead that look like it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.spans import chunks
from reservoir_ebm.errors import InputError
from reservoir_ebm.heads.adjustment import crps
from reservoir_ebm.heads.base import Head
from reservoir_ebm.heads.memory.completions import completions
from reservoir_ebm.heads.memory.context import Context
from reservoir_ebm.heads.memory.ensemble import Ensemble
from reservoir_ebm.heads.memory.keys import Keys
from reservoir_ebm.heads.memory.matching import Matcher
from reservoir_ebm.heads.memory.weighting import CandidateWeighting
from reservoir_ebm.heads.negatives import NEGATIVES, Negatives, checked_negatives, margin_loss
from reservoir_ebm.heads.strip import Completion, Strip
from reservoir_ebm.reservoirs import Reservoir

# Each strip with its states, (2, time, units); the backward ones are in backward order.
Encoded = list[tuple[Context, Tensor]]

LOSS_FLOOR = 0.003
GAPS_AT_ONCE = 96
DRAFT_MEMBERS = 4


class MemoryHead(Head[Encoded]):
    """`conf/head/memory.yaml` explains each setting, and `docs/method.md` the method."""

    inputs = 2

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
        self.fs, self.reach_s, self.members = fs, reach_s, members
        self.passes, self.scored_samples = passes, scored_samples
        self.negatives, self.margin = checked_negatives(negatives), margin
        self.contrastive_weight = contrastive_weight
        if rank < 4 or rank % 4:
            raise InputError(f"head.rank is {rank}; give a multiple of 4")
        if len(candidates) != 3 or min(candidates) < 0 or candidates[0] < 2:
            raise InputError("head.candidates must be three counts, the first at least 2")
        if members is not None and members < 2:
            raise InputError(f"head.members is {members}; give 2 or more, or null for all")
        if reach_s < 1 or passes < 1:
            raise InputError("head.reach_s and head.passes must be at least 1")
        self.matcher = Matcher(rank, candidates, round(reach_s * fs), hidden)
        self.weigher = CandidateWeighting(rank, hidden)
        self.residual.requires_grad_()

    def start(
        self, reservoir: Reservoir, batches: Sequence[tuple[Sequence[Strip], Sequence[Array]]]
    ) -> None:
        rows = [
            states[:, ::7].clone()
            for strips, _ in batches
            for _, states in self.encode(reservoir, strips)
        ]
        self.matcher.start(torch.cat(rows, 1))

    def encode(self, reservoir: Reservoir, strips: Sequence[Strip]) -> Encoded:
        device = self.matcher.metric.device
        contexts = [self._context(strip) for strip in strips]
        return [(context, reservoir(context.drive().to(device))) for context in contexts]

    def losses(
        self, features: Encoded, truths: Sequence[Array], generator: torch.Generator
    ) -> dict[str, Tensor]:
        """The members' CRPS, as a log so that noisy records do not dominate, and the margin."""
        scores, margins = [], []
        for (context, states), truth in zip(features, truths, strict=True):
            gaps = context.strip.gaps
            keys, leads = (
                Keys.of_states(states, self.matcher.projection()),
                np.zeros(len(gaps), int),
            )
            ensemble = self.weigher(context, self.matcher(context, keys, gaps, leads))
            jitter = torch.rand(len(gaps), self.scored_samples, generator=generator).numpy()
            share = (np.arange(self.scored_samples) + 0.999 * jitter) / self.scored_samples
            places = np.floor(gaps[:, :1] + share * np.diff(gaps))
            _, members, weights = ensemble.at(places)
            wanted = torch.as_tensor(truth[places.astype(np.int64)]).to(members)
            scores.append(crps(members, weights, wanted).mean(1))
            margins.append(self._margin(ensemble, truth, generator))
        by_gap = torch.stack([(score + LOSS_FLOOR).log().mean() for score in scores]).mean()
        by_strip = torch.stack([(score.mean() + LOSS_FLOOR).log() for score in scores]).mean()
        contrastive = torch.stack(margins).mean()
        return {
            "crps": torch.cat(scores).mean(),
            "contrastive": contrastive,
            "loss": (by_gap + by_strip) / 2 + self.contrastive_weight * contrastive,
        }

    def _margin(self, ensemble: Ensemble, truth: Array, generator: torch.Generator) -> Tensor:
        """Of one gap, against each kind of wrong completion. It trains the residual model."""
        row, fs = (
            int(torch.randint(len(ensemble.gaps), (), generator=generator)),
            ensemble.context.strip.fs,
        )
        start, stop = ensemble.gaps[row]
        with torch.no_grad():
            members, _, weights = ensemble.at(np.arange(start, stop)[None], np.array([row]))
        members, weights = members[:, : self.members], weights[:, : self.members].mean(-1)
        fill = (weights / weights.sum())[:, None] @ members
        right, before = (
            self.tensor(truth[None, start:stop]),
            self.tensor(truth[None, [max(start - 1, 0)]]),
        )
        lengths = torch.full_like(before, stop - start, dtype=torch.long)
        wrong = Negatives(right, fill[0], before, lengths, fs, generator).of_kinds(self.negatives)
        energies = self.residual(torch.cat([right[:, None], wrong], 1), members, weights, fs)
        return margin_loss(energies[:, :1], energies[:, 1:], self.margin)

    @torch.no_grad()
    def complete(self, features: Encoded) -> list[Completion]:
        projection = self.matcher.projection()
        return [
            done
            for context, states in features
            for done in self._complete(context, Keys.of_states(states, projection))
        ]

    @torch.no_grad()
    def fill(
        self, reservoir: Reservoir, strips: Sequence[Strip], draft: bool = False
    ) -> list[Completion]:
        context = self._context(*strips)
        return self._complete(
            context, Keys.of(reservoir, context, self.matcher.projection()), draft
        )

    def drive(self, strip: Strip) -> Tensor:
        return self._context(strip).drive()[0]

    def _context(self, *strips: Strip) -> Context:
        return Context(strips, strips[0].fs / self.fs)

    def _complete(self, context: Context, keys: Keys, draft: bool = False) -> list[Completion]:
        each = [strip.gaps for strip in context.strips]
        gaps, leads = np.concatenate(each), np.arange(len(each)).repeat(list(map(len, each)))
        done: list[Completion] = []
        for rows in chunks(len(gaps), size=GAPS_AT_ONCE):
            matches = self.matcher(context, keys, gaps[rows], leads[rows], draft)
            ensemble = self.weigher(context, matches, DRAFT_MEMBERS if draft else self.members)
            done += completions(ensemble, draft)
        return done

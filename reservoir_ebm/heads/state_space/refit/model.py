"""The refitted model: its start, its training, and its completions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from reservoir_ebm.core.arrays import Spans
from reservoir_ebm.core.ragged import padded_batches
from reservoir_ebm.core.validation import check_float, check_int
from reservoir_ebm.errors import InputError
from reservoir_ebm.heads.memory.context import Context
from reservoir_ebm.heads.negatives import Negatives, margin_loss
from reservoir_ebm.heads.state_space.refit.misfit import INTERVAL, LEAST_SCALE, misfit_energy
from reservoir_ebm.heads.state_space.refit.readout import LocalReadout
from reservoir_ebm.heads.state_space.refit.states import LAGS, StateFilter, States
from reservoir_ebm.heads.strip import Completion, Strip
from reservoir_ebm.reservoirs import Reservoir

START_STEPS = 60_000  # of signal on which the states are identified
TRAINING_GAP_S = (0.04, 3.0)
TRAINING_GAPS, SCORED_SAMPLES = 16, 24  # in one strip, and of each of them
SAMPLES_AT_ONCE = 4096


class Refit(nn.Module):
    """`conf/head/state_space.yaml` explains each setting, under `refit`."""

    def __init__(
        self,
        fs: float,
        nu: float,
        *,
        reach_s: float = 60.0,
        rank: int = 24,
        decays: Sequence[float] = (0.0, 0.7, 0.93),
        neighbours: Sequence[int] = (32, 16, 16),
        context_s: Sequence[float] = (0.5, 2.5),
        strips: int = 3,
        margin: float = 1.0,
        contrastive_weight: float = 0.2,
    ) -> None:
        super().__init__()
        if len(neighbours) != 3 or min(neighbours) < 0 or neighbours[0] < 2:
            raise InputError("head.refit.neighbours must be three counts, the first at least 2")
        if not decays or not all(0 <= decay < 1 for decay in decays):
            raise InputError("head.refit.decays must be one or more values from 0 to under 1")
        if len(context_s) != 2 or not 0 <= context_s[0] < context_s[1]:
            raise InputError("head.refit.context_s must be two times in seconds, the lower first")
        self.fs, self.nu, self.context_s = fs, nu, context_s
        self.reach_s = check_float("head.refit.reach_s", reach_s)
        self.strips = check_int("head.refit.strips", strips, 1)
        self.margin, self.contrastive_weight = margin, contrastive_weight
        self.filter = StateFilter(check_int("head.refit.rank", rank, 1, 2 * LAGS), decays)
        self.readout = LocalReadout(rank, neighbours, round(reach_s * fs))

    def start(
        self, reservoir: Reservoir, strips: Sequence[Strip], pca: tuple[float | None, int]
    ) -> None:
        contexts = [self._context(strip) for strip in strips]
        every = -(-sum(len(context.grid) for context in contexts) // START_STEPS)
        self.filter.start(reservoir, contexts[::every], pca)

    def losses(
        self,
        reservoir: Reservoir,
        strips: Sequence[Strip],
        negatives: Sequence[str],
        generator: torch.Generator,
    ) -> dict[str, Tensor]:
        """On measured stretches of a few of the strips, taken as gaps.

        A forward state has not seen what follows it, so any stretch serves, with no new run of
        the reservoir; and no neighbour overlaps it.
        """
        rights, wrongs = [], []
        for index in torch.randperm(len(strips), generator=generator)[: self.strips].tolist():
            states = self.filter.measured(self.encode(reservoir, strips[index]))
            context = states.context
            gaps = _drawn_gaps(context.strip, generator)
            share = np.arange(SCORED_SAMPLES) + torch.rand((), generator=generator).item()
            places = np.floor(gaps[:, :1] + share / SCORED_SAMPLES * np.diff(gaps))
            prediction = self.readout(states, gaps, places)
            values = prediction.centre.new_tensor(context.strip.values)
            truth, before = values[places.astype(np.int64)], values[gaps[:, 0] - 1]
            lengths = torch.full((len(gaps), 1), SCORED_SAMPLES)
            made = Negatives(truth, truth, before[:, None], lengths, self.fs, generator)
            both = torch.stack([truth, made.drawn(negatives)])
            right, wrong = misfit_energy(both, prediction.centre, prediction.spread, self.nu)
            whole = context.weight_between(*gaps.T) > 0.99
            counted = right.new_tensor(whole * self._trust(prediction.moments))
            rights.append(right * counted)
            wrongs.append(torch.where(counted > 0, wrong * counted, self.margin))
        right, wrong = torch.cat(rights), torch.cat(wrongs)
        contrastive = margin_loss(right, wrong, self.margin)
        return {
            "refit_energy": right.mean(),
            "refit_contrastive": contrastive,
            "refit": right.mean() + self.contrastive_weight * contrastive,
        }

    def encode(self, reservoir: Reservoir, strip: Strip) -> States:
        return self.filter(reservoir, self._context(strip))

    def complete(self, states: States, members: bool) -> list[tuple[Completion, float]]:
        """For each gap, with how far it is to be trusted over the observers: from 0 to 1."""
        states = self.filter.measured(states)
        gaps = states.context.strip.gaps
        done: dict[int, tuple[Completion, float]] = {}
        for rows in padded_batches(np.diff(gaps)[:, 0], SAMPLES_AT_ONCE):
            done.update(zip(rows, self._completions(states, gaps[rows], members), strict=True))
        return [done[row] for row in range(len(gaps))]

    def _context(self, strip: Strip) -> Context:
        return Context([strip.wider or strip], strip.fs / self.fs)

    def _trust(self, moments: np.ndarray) -> np.ndarray:
        return np.interp(moments / self.fs, self.context_s, (0.0, 1.0))

    def _completions(
        self, states: States, gaps: Spans, keep_members: bool
    ) -> Iterator[tuple[Completion, float]]:
        lengths = np.diff(gaps)
        steps = np.arange(lengths.max())
        places = (gaps[:, :1] + np.minimum(steps, lengths - 1)).astype(np.float64)
        found = self.readout(states, gaps, places)
        over = (found.weights * (found.members - found.centre[:, None]).relu()).sum(1)
        inside = over.new_tensor((steps < lengths) / lengths)
        centres, spreads, overs, members, shares, distances = (
            each.cpu().numpy()
            for each in (
                found.centre,
                found.spread,
                over,
                found.members,
                (found.weights @ inside[..., None])[..., 0].double(),
                found.distance,
            )
        )
        clues = np.log([distances, np.square(shares).sum(1), found.moments + 1.0]).T.tolist()
        for row, (length, trust) in enumerate(
            zip(lengths[:, 0], self._trust(found.moments), strict=True)
        ):
            centre, above = (each[row, :length].astype(np.float64) for each in (centres, overs))
            spread = spreads[row, :length].copy()
            done = Completion(
                centre,
                INTERVAL * np.maximum(spread - above, 0),
                INTERVAL * above,
                float(spread.mean() + LEAST_SCALE) ** 2,
                features=[*clues[row], trust],
            )
            if keep_members:
                done = replace(done, members=members[row, :, :length], weights=shares[row])
            yield done, trust


def _drawn_gaps(strip: Strip, generator: torch.Generator) -> Spans:
    draws = torch.rand(2, TRAINING_GAPS, generator=generator).double().numpy()
    seconds = np.exp(np.interp(draws[0], (0, 1), np.log(TRAINING_GAP_S)))
    lengths = np.clip(np.round(seconds * strip.fs), 1, max(len(strip.values) // 4, 1))
    starts = 1 + np.floor(draws[1] * (len(strip.values) - lengths - 2))
    return np.c_[starts, starts + lengths].astype(np.int64)

"""The trained model of the intervals.

Between two sure beats it is a conditional random field: from the rhythm around the span, it gives
the weight of an interval of each length, and how far to believe the detector. Along the beats that
are then settled, it says what each one is, and whether the interval before it can be trusted.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from reservoir_ebm.beats import lattice, spans
from reservoir_ebm.beats.detector import BeatClass
from reservoir_ebm.beats.pooling import SHORTEST, Evidence
from reservoir_ebm.core.arrays import Array32

LONGEST = 360  # frames; all longer intervals weigh the same
ROLES, MODES = 3, len(spans.QUANTILES)  # the first, middle and last intervals; parts of a mixture
BASE_LOG_ODDS, MOST_LOG_ODDS = -2.7, 8.0  # of the detector, where it knows nothing; and at most
CUES = (1.0, 0.3, 0.0, 0.0, 0.0, 0.0)  # their weights before training
BEAT_FEATURES = 21  # see `Track.features`


class Potentials(NamedTuple):
    weights: Tensor  # (spans, 4, LONGEST + 1), as `lattice.draw` takes them
    belief: Tensor  # (spans, cues): the weight of each of `cues_of` in a beat's log odds


class Labels(NamedTuple):
    """Logits for each beat. `trusted` is for a true interval, with no beat dropped."""

    classes: Tensor
    atrial_fibrillation: Tensor
    trusted: Tensor


class Rhythm(nn.Module):
    def __init__(self, hidden: int = 96, channels: int = 64) -> None:
        super().__init__()
        self.sizes = [ROLES * MODES * (spans.CANDIDATES + 3), ROLES, len(CUES)]
        last = nn.Linear(hidden, sum(self.sizes))
        nn.init.zeros_(last.bias)
        nn.init.normal_(last.weight, std=0.01)
        self.field = nn.Sequential(
            nn.Linear(spans.FEATURES, hidden), nn.SiLU(), nn.Linear(hidden, hidden), nn.SiLU(), last
        )
        self.embedding = nn.Conv1d(BEAT_FEATURES, channels, 5, padding=2)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.SiLU(), nn.Conv1d(channels, channels, 3, 1, reach, reach))
            for reach in (1, 2, 4)
        )
        self.lstm = nn.LSTM(channels, channels // 2, batch_first=True, bidirectional=True)
        self.labeller = nn.Sequential(
            nn.Conv1d(channels, channels, 3, padding=1),
            nn.SiLU(),
            nn.Conv1d(channels, len(BeatClass) + 2, 1),
        )

    def potentials(
        self, features: Tensor, candidates: Tensor, spread: Tensor, ends: Tensor
    ) -> Potentials:
        """From `UnsureSpans.context` and `UnsureSpans.open`.

        An interval's weight is a mixture of Student-t's on its log, each centred on a mean of the
        candidates. At an open end it is the weight of all intervals that are at least that long.
        """
        modes, floors, belief = self.field(features).split(self.sizes, -1)
        mixing, shift, scale, share = modes.view(len(features), ROLES, MODES, -1).split(
            [spans.CANDIDATES, 1, 1, 1], -1
        )
        on_a_quantile = 3 * torch.eye(spans.CANDIDATES).to(mixing)[-MODES:]  # as each mode starts
        mixing = mixing + on_a_quantile
        spread, lengths = spread[..., None, None], torch.arange(LONGEST + 1).to(spread).clamp(min=1)
        centre = mixing.softmax(-1) @ candidates[:, None, :, None] + spread * shift
        width = spread * scale.clamp(max=4).exp() + 0.6 / centre.detach().exp()
        student = ((lengths.log() - centre) / width).square().div(3).add(1).pow(-2)
        weights = ((share.clamp(max=4) - 2.6).exp() / width).mT @ student
        weights = (weights[:, :, 0] + (floors[..., None].clamp(max=5) - 6).exp()) / lengths
        first, middle, last = (weights * (lengths >= SHORTEST)).unbind(1)
        at_least = middle.flip(1).cumsum(1).flip(1)
        direct = torch.where(ends.any(1, keepdim=True), at_least, (first * last + 1e-30).sqrt())
        first = torch.where(ends[:, :1], at_least, first)
        last = torch.where(ends[:, 1:], at_least, last)
        return Potentials(
            torch.stack([first, middle, last, direct], 1), belief.new_tensor(CUES) + belief / 3
        )

    def labels(self, features: Tensor) -> Labels:
        """(batch, beats, BEAT_FEATURES)."""
        state = self.embedding(features.mT)
        for block in self.blocks:
            state = state + block(state)
        logits = self.labeller(state + self.lstm(state.mT)[0].mT).mT
        return Labels(logits[..., :-2], logits[..., -2], logits[..., -1])


def cues_of(evidence: Evidence, frames: np.ndarray) -> Array32:
    """(..., cues): the detector's log odds where it saw, guessed or was drowned; and which."""
    chance, seen = evidence.chance[frames].clip(1e-6, 1 - 1e-3), evidence.seen[frames]
    where = np.stack([seen, ~seen, evidence.drowned[frames] * seen], -1, dtype=np.float32)
    log_odds = np.log(chance / (1 - chance)) - BASE_LOG_ODDS
    return np.concatenate([where * log_odds[..., None], where], -1)


def drawn(
    unsure: spans.UnsureSpans, potentials: Potentials, hints: Array32 | None = None
) -> tuple[Array32, np.ndarray, np.ndarray]:
    """`lattice.draw`. `hints` are further log odds for each frame."""
    frames = np.flatnonzero(unsure.possible)
    span = unsure.spans[:, 1].searchsorted(frames).clip(max=len(unsure.spans) - 1)
    log_odds = np.vecdot(cues_of(unsure.evidence, frames), potentials.belief.detach().numpy()[span])
    odds = np.zeros(len(unsure.possible), np.float32)
    odds[frames] = np.exp(
        np.minimum(log_odds, MOST_LOG_ODDS) + (0 if hints is None else hints[frames])
    )
    return lattice.draw(unsure.spans, odds, potentials.weights.detach().numpy())

"""The memory head's energy: a learned distance between reservoir states, and its candidates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from reservoir_ebm.heads.analogs.context import Context
from reservoir_ebm.heads.memory.search import search
from reservoir_ebm.reservoirs import principal_axes

WHITENED = 128  # principal axes of the states on which the metric is learned
CROWD_S = 0.25
GAP_FEATURES = 7
FLOOR = 1e-5

# Steps (gaps, candidates, 2) -> the key at each, and its rate of change: (..., 2, rank) each.
KeysAt = Callable[[Tensor], tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class Matches:
    """`shifts` and `energy` are (gaps, candidates, 2), for the two ends; shifts are in samples.

    `mismatch` (gaps, candidates, 2, rank) is what the energy squares, `gap_features` (gaps,
    GAP_FEATURES) describes the gap, and `ends` (gaps, 2) are the positions at which the shifts
    hold.
    """

    shifts: Tensor
    found: Tensor
    mismatch: Tensor
    energy: Tensor
    gap_features: Tensor
    ends: NDArray[np.float64]


class Matcher(nn.Module):
    """E = ‖P_f Δ(forward state at the start)‖² + ‖P_b Δ(backward state at the end)‖².

    A small network of the gap's length scales the axes of P. The search finds whole steps; one
    Gauss-Newton step, in a metric of its own, then moves each end between steps.
    """

    whitening: Tensor
    match_side: Tensor

    def __init__(self, rank: int, candidates: Sequence[int], reach: int, hidden: int) -> None:
        super().__init__()
        self.rank, self.counts, self.reach = rank, np.array(candidates), reach
        self.register_buffer("whitening", torch.empty(0))
        match_side = torch.arange(3).repeat_interleave(torch.tensor(list(candidates)))
        self.register_buffer("match_side", match_side, persistent=False)
        self.metric = nn.Parameter(torch.empty(0))
        self.settings = perceptron(GAP_FEATURES, hidden, 4 * rank + 6)

    def start(self, states: Tensor) -> None:
        """Whiten (2, rows, units) training states, and start from their leading axes."""
        whitenings, metrics = [], []
        for rows in states:
            _, axes, variances = principal_axes(rows, 0.0, WHITENED)
            variances = variances + 1e-5 * variances[0]
            whitenings.append(axes / variances.sqrt() / 8)
            leading = torch.eye(len(variances), self.rank, device=rows.device)
            metrics.append(2 * leading * (variances / variances[0])[:, None] ** 0.2)
        self.whitening, self.metric.data = torch.stack(whitenings), torch.stack(metrics)

    def projection(self) -> Tensor:
        """(2, units, rank): P, forward and backward."""
        return self.whitening @ self.metric

    def forward(
        self,
        context: Context,
        gaps: NDArray[np.int64],
        keys: NDArray[np.float32],
        keys_at: KeysAt,
    ) -> Matches:
        """`keys` (2, rank, time) serve the search, and `keys_at` the gradient."""
        device = self.metric.device
        gap_features = torch.as_tensor(
            _gap_features(context, gaps), dtype=torch.float32, device=device
        )
        sides = gap_features[:, None, 3:5]
        axes, timing, rest = self.settings(gap_features).split(
            [2 * self.rank, 2 * self.rank, 6], -1
        )
        axes, timing = (each.view(-1, 1, 2, self.rank).exp() for each in (axes, timing))
        anchors = context.anchors(gaps)
        weights = (axes.square() * sides[..., None])[:, 0].detach().cpu().numpy()
        whole, found = (
            torch.from_numpy(each).to(device)
            for each in search(keys, context.grid_weight, anchors, weights, self.reach, self.counts)
        )
        own = torch.from_numpy(anchors).to(device)[:, None]
        key, slope = keys_at(torch.cat([own, own + whole], 1))
        difference, slope = key[:, 1:] - key[:, :1], slope[:, 1:]
        settings = rest.view(-1, 3, 2)[:, self.match_side]
        subsample_shift = _subsample_shift(
            difference * timing, slope * timing, whole, sides, settings, gap_features
        )
        mismatch = (difference + subsample_shift[..., None] * slope) * axes * sides[..., None]
        shifts = (whole + subsample_shift.double()) * context.step
        energy = mismatch.square().sum(-1) + FLOOR
        return Matches(shifts, found, mismatch, energy, gap_features, context.grid[anchors])


def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    """One hidden layer, and outputs that start at zero."""
    last = nn.Linear(hidden, outputs)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), last)


def _gap_features(context: Context, gaps: NDArray[np.int64]) -> NDArray[np.float64]:
    """Log length and its square, log rate, whether each side is there, and how whole it is."""
    fs, (start, stop) = context.strip.fs, gaps.T
    length = np.log(np.clip((stop - start) / fs, 0.002, 6) / 0.3) / 1.5
    crowd = round(CROWD_S * fs)
    return np.stack(
        [
            length,
            length**2 / 3,
            np.full(len(gaps), np.log(min(fs, 1200) / 300)),
            context.weight_between(start - 1, start) > 0.99,
            context.weight_between(stop, stop + 1) > 0.99,
            2 - 2 * context.weight_between(start - crowd, start),
            2 - 2 * context.weight_between(stop, stop + crowd),
        ],
        1,
    )


def _subsample_shift(
    difference: Tensor,
    slope: Tensor,
    whole: Tensor,
    sides: Tensor,
    settings: Tensor,
    gap_features: Tensor,
) -> Tensor:
    """The steps, (gaps, candidates, 2), that best align both ends without much stretching."""
    size = difference.square().sum(-1) + FLOOR
    pull, curve = ((each * slope).sum(-1) * sides / size for each in (difference, slope))
    spring = (settings[..., 0] - 2 - 2 * gap_features[:, :1]).clamp(max=5).exp()
    curve = curve + (settings[..., 1:] - 4).exp()
    tension = spring * (whole[..., 1] - whole[..., 0])
    left, right = tension - pull[..., 0], -tension - pull[..., 1]
    determinant = curve.prod(-1) + spring * curve.sum(-1)
    shared = spring * (left + right)
    steps = torch.stack([curve[..., 1] * left + shared, curve[..., 0] * right + shared], -1)
    return 2 * torch.tanh(steps / determinant[..., None] / 2)

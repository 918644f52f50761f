"""The small networks that are fitted after training, on validation data."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from reservoir_ebm.core.arrays import Array, Signal

PRIOR = 4.0  # weighs as much as a few cases, so with few of them the hidden units fade away
DECAY = 1e-3  # and this with any number, since the cases of one patient are alike


class SmallNetwork(nn.Module):
    """One hidden layer beside a linear map, on standardised features. It gives 0 until fitted."""

    centre: Tensor
    spread: Tensor
    limits: Tensor
    hidden: Tensor
    weights: Tensor
    gaps: Tensor  # how many it was fitted on

    def __init__(self, features: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))
        self.register_buffer("limits", torch.zeros(2, features))
        self.register_buffer("hidden", torch.zeros(features + 1, hidden))
        self.register_buffer("weights", torch.zeros(hidden + features + 1, outputs))
        self.register_buffer("gaps", torch.tensor(0))

    def scores(self, features: Signal) -> Array:
        """(..., features) -> (..., outputs)."""
        design = self._design(torch.from_numpy(features).float())
        return _network(design, self.hidden.cpu(), self.weights.cpu()).double().numpy()

    def fit_scores(self, features: Signal, loss: Callable[[Tensor], Tensor]) -> None:
        """Minimise `loss` of the scores of `features`, which are (gaps, ..., features)."""
        design, hidden, weights = self._started(features)
        optimizer = torch.optim.LBFGS(
            [hidden, weights], max_iter=250, line_search_fn="strong_wolfe"
        )

        def total() -> Tensor:
            optimizer.zero_grad()
            size = hidden.square().sum() + weights[:-1].square().sum()
            prior = (PRIOR * size + 0.01 * weights[-1].square().sum()) / len(features)
            value = loss(_network(design, hidden, weights)) + prior + DECAY * size
            value.backward()
            return value

        with torch.enable_grad():
            optimizer.step(total)
        self.hidden, self.weights = hidden.detach(), weights.detach()

    def _started(self, features: Signal) -> tuple[Tensor, Tensor, Tensor]:
        """Standardise the features, and draw the weights to start from."""
        given = torch.from_numpy(features).float()
        rows = given.flatten(0, -2)
        self.centre, self.spread = rows.mean(0), rows.std(0, correction=0).clamp(min=0.05)
        self.limits, self.gaps = torch.stack([rows.amin(0), rows.amax(0)]), torch.tensor(len(given))
        hidden = 0.2 * torch.randn(self.hidden.shape, generator=torch.Generator().manual_seed(0))
        return (
            self._design(given),
            hidden.requires_grad_(),
            torch.zeros(self.weights.shape, requires_grad=True),
        )

    def _design(self, features: Tensor) -> Tensor:
        """A feature beyond what validation showed is held at its edge: a line would run away."""
        low, high = self.limits.cpu()
        return features.clamp(low, high).sub_(self.centre.cpu()).div_(self.spread.cpu())


def _network(design: Tensor, hidden: Tensor, weights: Tensor) -> Tensor:
    """The last row of both `hidden` and `weights` is a bias."""
    units, linear = hidden.shape[1], nn.functional.linear
    inner = nn.functional.silu(linear(design, hidden[:-1].T, hidden[-1]))
    return inner @ weights[:units] + linear(design, weights[units:-1].T, weights[-1])


def pinball(shortfall: Tensor, quantile: float | Tensor) -> Tensor:
    """The loss whose minimum is that quantile; `shortfall` is the truth less the prediction."""
    return torch.maximum(quantile * shortfall, (quantile - 1) * shortfall)

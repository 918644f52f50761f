"""The paper's state-space predictor, in one direction of time."""

import torch
from torch import Tensor, nn

from reservoir_ebm.core.ridge import solve_ridge
from reservoir_ebm.reservoirs import principal_axes

STD_FLOOR = 1e-3


class Observer(nn.Module):
    """With features h, signal y and A = diag(a) + U Vᵀ:

    predict   p[t] = A s[t-1] + B y[t-1]          ŷ[t] = C p[t] + c
    correct   s[t] = p[t] + κ (h[t] - p[t])
    energy    E[t] = ρ((y[t] - ŷ[t]) / σ_y) + γ Σ ρ((h[t] - p[t]) / σ_h)

    ρ(r) is r², or (ν + 1) log(1 + r² / ν) for a Student-t energy; γ is one over the features.
    """

    mean: Tensor
    axes: Tensor
    centre: Tensor
    spread: Tensor

    def __init__(self, kappa: float, clamp: float, student_nu: float | None) -> None:
        super().__init__()
        self.kappa, self.clamp, self.student_nu = kappa, clamp, student_nu
        for name in ("mean", "axes", "centre", "spread"):
            self.register_buffer(name, torch.empty(0))
        self.a, self.U, self.V, self.B, self.C, self.log_sigma_h = (
            nn.Parameter(torch.empty(0)) for _ in range(6)
        )
        self.c = nn.Parameter(torch.zeros(()))
        self.log_sigma_y = nn.Parameter(torch.zeros(()))

    def fit_features(
        self, states: Tensor, extra: Tensor, variance: float | None, min_components: int
    ) -> None:
        """Fit the PCA, if `variance` is given, and the z-statistics, to rows of training states."""
        if variance is not None:
            mean, axes, _ = principal_axes(states, variance, min_components)
            self.mean, self.axes = mean.float(), axes.float().contiguous()
        rows = self._joined(states, extra)
        self.centre, self.spread = rows.mean(0), rows.std(0).clamp(min=STD_FLOOR)

    def features(self, states: Tensor, extra: Tensor) -> Tensor:
        """(..., units), (..., extra) -> h, (..., features)."""
        rows = self._joined(states, extra).sub_(self.centre).div_(self.spread)
        return rows.clamp_(-self.clamp, self.clamp)

    def _joined(self, states: Tensor, extra: Tensor) -> Tensor:
        reduced = (states - self.mean) @ self.axes if self.axes.numel() else states
        return torch.cat([reduced, extra], -1)

    def fit_transition(self, h: Tensor, y: Tensor, rank: int, ridge: float) -> None:
        """Ridge-fit h[t] on h[t-1] and y[t-1]; keep the diagonal and the rest's top directions."""
        before = torch.cat([h[:, :-1], y[:, :-1, None]], -1).flatten(0, 1)
        weights = ridge_fit(before, h[:, 1:].flatten(0, 1), ridge)
        full = weights[:-1].T
        left, size, right = torch.linalg.svd(full - full.diag().diag())
        root = size[:rank].sqrt()
        self._set(full.diag(), left[:, :rank] * root, right[:rank].T * root, weights[-1])

    def hold_features(self, rank: int) -> None:
        """Start with each feature staying as it is, so that C can read all of them.

        Reservoir states are nearly collinear, so a ridge fit spreads each one's persistence over
        the others, and cutting that to a diagonal and a few directions loses most of it.
        """
        ones = torch.ones_like(self.centre)
        probes = torch.randn(len(ones), rank).to(ones) / len(ones)
        self._set(ones, torch.zeros_like(probes), probes, torch.zeros_like(ones))

    def _set(self, *transition: Tensor) -> None:
        for weight, value in zip((self.a, self.U, self.V, self.B), transition, strict=True):
            weight.data = value.clone(memory_format=torch.contiguous_format)
        self.C.data, self.log_sigma_h.data = torch.zeros_like(self.a), torch.zeros_like(self.a)

    def fit_emission(self, p: Tensor, y: Tensor, ridge: float, reweightings: int) -> None:
        """Ridge-fit C and c to rows of predicted states.

        Each reweighting moves the fit from the least squared error toward the least absolute one.
        """
        weight = torch.ones_like(y)
        for _ in range(1 + reweightings):
            weight = weight / weight.mean()
            centre, level, root = weight @ p / len(y), (weight * y).mean(), weight.sqrt()[:, None]
            C = ridge_fit((p - centre).mul_(root), (y - level)[:, None] * root, ridge)[:, 0]
            self.C.data, self.c.data = C, level - centre @ C
            weight = 1 / (p @ C + self.c - y).abs().clamp(min=0.05)

    def predict(self, state: Tensor, last: Tensor) -> Tensor:
        """s[t-1], (batch, features) and y[t-1], (batch,) -> p[t]."""
        p = torch.addr(torch.addmm(self.a * state, state @ self.V, self.U.T), last, self.B)
        return nn.functional.hardtanh(p, -self.clamp, self.clamp)

    def emit(self, p: Tensor) -> Tensor:
        """p[t] -> ŷ[t]."""
        return nn.functional.hardtanh(p @ self.C + self.c, -self.clamp, self.clamp)

    def follow(self, h: Tensor, y: Tensor, state: Tensor, last: Tensor) -> tuple[Tensor, Tensor]:
        """Run along a given signal: p, (batch, time, features), and the final state."""
        predicted = []
        for features, value in zip(h.unbind(1), y.unbind(1), strict=True):
            predicted.append(self.predict(state, last))
            state, last = predicted[-1].lerp(features, self.kappa), value
        return torch.stack(predicted, 1), state

    def roll(self, h: Tensor, state: Tensor, last: Tensor) -> Tensor:
        """Run on its own outputs: ŷ, (batch, time)."""
        outputs = []
        for features in h.unbind(1):
            p = self.predict(state, last)
            state, last = p.lerp(features, self.kappa), self.emit(p)
            outputs.append(last)
        return torch.stack(outputs, 1)

    def energy(self, h: Tensor, y: Tensor, p: Tensor) -> Tensor:
        """E[t], (batch, time)."""
        signal = self._rho((y - self.emit(p)) * (-self.log_sigma_y).exp())
        return signal + self._rho((h - p) * (-self.log_sigma_h).exp()).mean(-1)

    def _rho(self, residual: Tensor) -> Tensor:
        nu = self.student_nu
        return residual.square() if nu is None else (nu + 1) * torch.log1p(residual.square() / nu)

    def size(self) -> Tensor:
        """The sum of squared weights, for the L2 penalty."""
        return torch.cat([w.flatten() for w in (self.U, self.V, self.B, self.C)]).square().sum()

    @torch.no_grad()
    def constrain(self, radius: float, norm: float, log_scale: float) -> None:
        """Clip the diagonal, the low-rank part's gain, the norms of B and C, and the scales.

        With |a| and ‖U Vᵀ‖ so bounded, (1 - κ) A has a spectral radius of at most `radius`.
        """
        self.a.clamp_(-radius, radius)
        room = radius / (1 - self.kappa) - self.a.abs().max()
        gain = torch.linalg.eigvals((self.U.T @ self.U) @ (self.V.T @ self.V)).abs().max().sqrt()
        for weight in (self.U, self.V):
            weight.mul_((room / gain.clamp(min=1e-12)).clamp(max=1).sqrt())
        for weight in (self.B, self.C):
            weight.mul_((norm / weight.norm().clamp(min=1e-12)).clamp(max=1))
        for weight in (self.log_sigma_y, self.log_sigma_h):
            weight.clamp_(-log_scale, log_scale)


def ridge_fit(inputs: Tensor, targets: Tensor, ridge: float) -> Tensor:
    """W that minimises the mean of ‖inputs W - targets‖², plus ridge ‖W‖²."""
    gram, cross = (inputs.T @ inputs).double(), (inputs.T @ targets).double()
    return solve_ridge(gram, cross, ridge * len(inputs)).float()

"""What stands between a reservoir and a head: principal axes and Hilbert features."""

import torch
from torch import Tensor

from reservoir_ebm.core.validation import check_float, check_int
from reservoir_ebm.errors import InputError
from reservoir_ebm.reservoirs.base import describe

ROWS_AT_ONCE = 16_384  # bounds the float64 copy of the states
SPREAD_FLOOR = 1e-6  # a constant feature becomes zero


@torch.no_grad()
def principal_axes(
    states: Tensor, variance: float = 0.9, min_components: int = 8
) -> tuple[Tensor, Tensor, Tensor]:
    """PCA of (N, F) states: their mean (F,), orthonormal axes (F, k) and variances (k,).

    k is the fewest axes that hold the share `variance`, but at least `min_components` (or F).
    The axes come largest first, each with its largest entry positive.
    """
    variance = check_float("variance", variance, high=1)
    min_components = check_int("min_components", min_components, 1)
    if not isinstance(states, Tensor) or states.ndim != 2 or len(states) < 2:
        raise InputError(f"PCA got {describe(states)}; give two or more states, as (N, F)")
    blocks = states.split(ROWS_AT_ONCE)
    mean = torch.stack([block.double().sum(0) for block in blocks]).sum(0) / len(states)
    if not torch.isfinite(mean).all():
        raise InputError("PCA got NaN or infinite states; bridge or zero the gaps first")
    scatter = mean.new_zeros(len(mean), len(mean))
    for block in blocks:
        centred = block - mean
        scatter.addmm_(centred.T, centred)
    variances, axes = torch.linalg.eigh(scatter / (len(states) - 1))
    variances, axes = variances.flip(0).clamp(min=0), axes.flip(1)
    held = variances.cumsum(0)
    count = max(int((held < variance * held[-1]).sum()) + 1, min_components)
    axes = axes[:, :count]
    axes = axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()
    return mean.to(states), axes.to(states).contiguous(), variances[:count].to(states)


def hilbert_features(signal: Tensor) -> Tensor:
    """(batch, time) -> (batch, time, 3): amplitude, cos φ and sin φ, standardised per window.

    The transform looks both ways in time, so give it the masked signal.
    """
    if not isinstance(signal, Tensor) or signal.ndim != 2 or not signal.numel():
        raise InputError(f"Hilbert features got {describe(signal)}; give (batch, time) samples")
    steps = signal.shape[1]
    spectrum = torch.fft.rfft(signal)
    spectrum[:, 1 : (steps + 1) // 2] *= 2
    analytic = torch.fft.ifft(spectrum, steps)
    phase = torch.sgn(analytic)
    features = torch.stack([analytic.abs(), phase.real, phase.imag], dim=1)
    spread, mean = torch.std_mean(features, dim=2, correction=0, keepdim=True)
    return ((features - mean) / spread.clamp(min=SPREAD_FLOOR)).transpose(1, 2).contiguous()

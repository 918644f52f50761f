"""Telling a sampled loop's state from noisy samples: the extended Kalman filter and smoother.

    z = h(x) + w,    x' = D x + G z,    y = z + v

`y` is a block of samples, `v` their noise, of covariance R, and `w` the readout's error, of Q.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from reservoir_ebm.dynamics.tensors import matvec

_MISSING = 1e12  # The variance of a missing sample, over that of a measured one.


@dataclass(frozen=True, eq=False)
class Filter:
    """R is diag(`noise`²) and Q is `doubt` R. It looks back over `window` samples."""

    noise: Tensor
    doubt: float
    window: int

    def smooth(
        self,
        read: Callable[[Tensor], tuple[Tensor, Tensor]],
        decay: Tensor,
        gain: Tensor,
        state: Tensor,
        blocks: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """The likeliest x before each of the `blocks` and after the last, and the likeliest z.

        `read` gives h and its Jacobian H, and `blocks` is `(steps, runs, block · inputs)`. The
        first `state` is taken to be as unsure as noisy samples would have left it.
        """
        variance = self.noise.square().repeat(blocks.shape[-1] // len(self.noise))
        Q, P = torch.diag(self.doubt * variance), gain * variance @ gain.mT
        for doublings in range(len(blocks).bit_length()):
            faded = torch.linalg.matrix_power(decay, 2**doublings)
            P = P + faded @ P @ faded.mT

        steps = []
        for y in blocks:
            z, H = read(state)
            R, surprise = variance * torch.where(y.isnan(), _MISSING, 1), (y - z).nan_to_num()
            F = decay + gain @ H
            precision = torch.linalg.inv(H @ P @ H.mT + Q + torch.diag_embed(R))
            cross = F @ P @ H.mT + gain @ Q
            K = cross @ precision
            steps.append((state, P, z, H, F, K, matvec(precision, surprise)))
            state = matvec(decay, state) + matvec(gain, z) + matvec(K, surprise)
            P = F @ P @ F.mT + gain @ Q @ gain.mT - K @ cross.mT
            P = (P + P.mT) / 2

        states, samples, adjoint = [state], [], torch.zeros_like(state)
        for x, P, z, H, F, K, weighted in reversed(steps):
            pull = weighted - matvec(K.mT, adjoint)
            error = matvec(Q, pull + matvec(gain.mT, adjoint))
            adjoint = matvec(H.mT, pull) + matvec(F.mT, adjoint)
            shift = matvec(P, adjoint)
            states.append(x + shift)
            samples.append(z + matvec(H, shift) + error)
        return torch.stack(states[::-1]), torch.stack(samples[::-1])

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
        missing, variance = (
            blocks.isnan(),
            self.noise.square().repeat(len(gain.mT) // len(self.noise)),
        )
        Q, P = torch.diag(self.doubt * variance), gain * variance @ gain.mT
        for doublings in range(len(blocks).bit_length()):
            faded = torch.linalg.matrix_power(decay, 2**doublings)
            P = P + faded @ P @ faded.mT
        noises = Q + torch.diag_embed(variance * torch.where(missing, _MISSING, 1))
        GQ, GQG = gain @ Q, gain @ Q @ gain.mT

        steps = []
        for y, noise in zip(blocks, noises, strict=True):
            z, H = read(state)
            F, PH = decay + gain @ H, P @ H.mT
            precision, cross = torch.linalg.inv_ex(H @ PH + noise).inverse, F @ PH + GQ
            K, surprise = cross @ precision, (y - z).nan_to_num()
            steps.append((state, P, z, H, F, K, precision, surprise))
            state = matvec(decay, state) + matvec(gain, z) + matvec(K, surprise)
            P = F @ P @ F.mT + GQG - K @ cross.mT
            P = (P + P.mT) / 2

        # Bryson and Frazier's smoother. Only its adjoint needs a loop, backward in time.
        x, P, z, H, F, K, precision, surprise = map(_stacked, zip(*steps, strict=True))
        weighted, adjoints = matvec(precision, surprise), [torch.zeros_like(state)]
        for back, push in zip((F - K @ H).mT.flip(0), matvec(H.mT, weighted).flip(0), strict=True):
            adjoints.append(matvec(back, adjoints[-1]) + push)
        adjoint = torch.stack(adjoints[::-1])
        shift, error = matvec(P, adjoint[:-1]), weighted + matvec((gain - K).mT, adjoint[1:])
        return torch.cat([x + shift, state[None]]), z + matvec(H, shift) + matvec(Q, error)


def _stacked(steps: tuple[Tensor, ...]) -> Tensor:
    """The first step's P has no batch axes."""
    return torch.stack(torch.broadcast_tensors(*steps))

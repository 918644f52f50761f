"""Correcting neighbours for the ways in which they differ from the gap."""

import torch
from torch import Tensor

from reservoir_ebm.core.ridge import solve_ridge

RIDGE_UNIT = 0.1
LEAST_RIDGE = 1e-4  # of the regressors' total variance, which float32 can still solve with


def ridge_mixing(
    regressors: Tensor, shares: Tensor, ridge: Tensor, inflation: Tensor, kept: int | None = None
) -> Tensor:
    """The matrix, (gaps, kept, neighbours), that takes contents y to corrected contents.

    A neighbour's `regressors` x, (gaps, neighbours, n), are how it differs from the gap. With
    f(x) the ridge regression of y on x, in which neighbours count by their `shares`:

        corrected_k = f(0) + inflation_k (y_k - f(x_k))

    Residuals of a fit are smaller than errors of a prediction, hence the `inflation`,
    (gaps, kept, 1). `ridge` is (gaps, 1). All neighbours inform f; the first `kept` are corrected.
    """
    shares, identity = shares[:, None], torch.eye(regressors.shape[1], device=regressors.device)
    root, mean = shares.sqrt(), shares @ regressors
    centred = (regressors - mean).mul_(root.mT)
    gram = centred @ centred.mT  # the dual form, as there are fewer neighbours than regressors
    variance = gram.diagonal(dim1=1, dim2=2).sum(-1, keepdim=True)
    inflated = mean.lerp(regressors[:, :kept], inflation)
    explained = solve_ridge(
        gram, centred @ inflated.mT, RIDGE_UNIT * ridge + LEAST_RIDGE * variance
    )
    return shares.lerp(identity[:kept], inflation) - explained.mT * root

"""Correcting analogs for the ways in which they differ from the gap."""

import torch
from torch import Tensor


def ridge_mixing(
    regressors: Tensor, shares: Tensor, ridge: Tensor, inflation: Tensor, kept: int | None = None
) -> Tensor:
    """The matrix, (gaps, kept, candidates), that takes contents to corrected contents.

    All candidates inform the fit, and the first `kept` are corrected by it. Residuals of a fit
    are smaller than errors of a prediction, so each is inflated again.
    """
    shares, eye = shares[:, None], torch.eye(regressors.shape[1], device=regressors.device)
    root, mean = shares.sqrt(), shares @ regressors
    centred = (regressors - mean).mul_(root.mT)
    gram = centred @ centred.mT
    penalty = ridge * 0.1 + 1e-4 * gram.diagonal(dim1=1, dim2=2).sum(-1, keepdim=True)
    factor = torch.linalg.cholesky(gram.addcmul_(penalty[..., None], eye))
    inflated = mean.lerp(regressors[:, :kept], inflation)
    explained = torch.cholesky_solve(centred @ inflated.mT, factor)
    return shares.lerp(eye[:kept], inflation) - explained.mT * root

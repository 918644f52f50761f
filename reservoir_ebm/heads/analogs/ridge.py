"""Correcting analogs for the ways in which they differ from the gap."""

import torch
from torch import Tensor


def ridge_mixing(regressors: Tensor, shares: Tensor, ridge: Tensor, inflation: Tensor) -> Tensor:
    """The matrix, (gaps, candidates, candidates), that takes contents to corrected contents.

    Residuals of a fit are smaller than errors of a prediction, so each is inflated again.
    """
    root, eye = shares.sqrt(), torch.eye(regressors.shape[1], device=regressors.device)
    centred = root[..., None] * (regressors - shares[:, None] @ regressors)
    gram = centred @ centred.mT
    penalty = ridge * 0.1 + 1e-4 * gram.diagonal(dim1=1, dim2=2).sum(-1, keepdim=True)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram + penalty[..., None] * eye))
    explained = inverse @ (centred @ regressors.mT)
    corrected = eye - explained.mT * root[:, None]
    return (shares[:, None] @ corrected).lerp(corrected, inflation)

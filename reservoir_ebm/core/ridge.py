"""Ridge regression: the W with the least Σᵢ ‖xᵢ W - yᵢ‖² + Σⱼ λⱼ ‖Wⱼ‖².

Leading axes are batch axes, and gradients pass through. λ is `ridge`: one number, or a tensor that
broadcasts to `(..., features)`. There is no intercept: centre the data, or add a column of ones.
"""

import torch
from torch import Tensor


def fit_ridge(inputs: Tensor, targets: Tensor, ridge: float | Tensor) -> Tensor:
    """`(..., samples, features)`, `(..., samples, outputs)` -> `(..., features, outputs)`.

    The work is in float64, and the result has the inputs' dtype. QR keeps the singular values
    under 1e-8 of the largest, which the quicker `solve_ridge` loses.
    """
    x, y = inputs.double(), targets.double()
    damping = torch.diag_embed(_penalties(ridge, x).sqrt())
    padded = torch.nn.functional.pad(y, (0, 0, 0, x.shape[-1]))
    solution: Tensor = torch.linalg.lstsq(torch.cat([x, damping], -2), padded, driver="gels")[0]
    return solution.to(inputs.dtype)


def solve_ridge(gram: Tensor, cross: Tensor, ridge: float | Tensor) -> Tensor:
    """The same W from XᵀX, `(..., features, features)`, and XᵀY, for sums made piece by piece."""
    solution: Tensor = torch.linalg.solve(gram + torch.diag_embed(_penalties(ridge, gram)), cross)
    return solution


def _penalties(ridge: float | Tensor, like: Tensor) -> Tensor:
    """`(..., features)`."""
    return ridge + like.new_zeros(*like.shape[:-2], like.shape[-1])

"""Checked float64 tensors, and the batched matrix-vector product."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reservoir_ebm.errors import InputError

Field = Callable[[Tensor], Tensor]
"""A function of states `(..., dim)` that treats each state of the batch on its own."""


def tensor(
    values: Any,
    name: str,
    *,
    width: int | None = None,
    dtype: torch.dtype = torch.float64,
    gaps: bool = False,
) -> Tensor:
    """`values` as a tensor that is finite, but for NaN if `gaps`, with a last axis of `width`."""
    if not isinstance(values, Tensor):
        try:
            masked = np.ma.asarray(values)
            kind = np.result_type(masked, np.float64)
            values = torch.from_numpy(np.array(np.ma.filled(masked.astype(kind), np.nan)))
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must be a rectangular array of numbers ({error})") from None
    if values.numel() == 0:
        raise InputError(f"{name} must hold at least one number")
    if values.is_complex() and not dtype.is_complex:
        raise InputError(f"{name} must hold real numbers")
    checked: Tensor = values.to(dtype)
    if width is not None and values.shape[-1:] != (width,):
        raise InputError(
            f"{name} has shape {tuple(values.shape)}, but its last axis must have length {width}"
        )
    bad = checked.isinf() if gaps else ~checked.isfinite()
    if bad.any():
        fault = "infinite" if gaps else "NaN or infinite"
        raise InputError(
            f"{name} has {int(bad.sum())} {fault} value(s), the first at index "
            f"{bad.nonzero()[0].tolist()}; fill them in, or use a stretch that has none"
        )
    return checked


def square(values: Any, name: str) -> Tensor:
    """`values` as a finite float64 square matrix, or a batch of them."""
    matrix = tensor(values, name)
    if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2]:
        raise InputError(f"{name} must be a square matrix; got shape {tuple(matrix.shape)}")
    return matrix


def eigenvalue_list(values: Any, name: str) -> Tensor:
    """`values` as a finite complex128 vector."""
    return tensor(values, name, dtype=torch.complex128).ravel()


def evaluate(function: Field, points: Tensor, name: str) -> Tensor:
    """Call a user's function, and explain the usual reasons for it to fail."""
    advice = "write it with torch, as a function of one batch of points (..., dim)"
    try:
        output = function(points)
    except InputError:
        raise
    except (IndexError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"{name} failed on points of shape {tuple(points.shape)} ({error}); "
            f"check their last axis, and {advice}"
        ) from error
    if not isinstance(output, Tensor) or output.dtype != torch.float64:
        raise InputError(f"{name} must return a float64 tensor; {advice}")
    return output


def batch_shape(**batches: tuple[int, ...]) -> tuple[int, ...]:
    """The shape to which the named batch shapes broadcast."""
    try:
        return np.broadcast_shapes(*batches.values())
    except ValueError:
        shapes = ", ".join(f"{name} {tuple(shape)}" for name, shape in batches.items())
        raise InputError(f"the batch axes do not match: {shapes}") from None


def matvec(matrix: Tensor, vectors: Tensor) -> Tensor:
    """`(..., m, n)` times `(..., n)`, broadcasting without a copy of the matrix for each vector."""
    if matrix.ndim == 2:
        return vectors @ matrix.mT
    if matrix.shape[:-2] == vectors.shape[:-1]:  # Then einsum is far slower to start.
        return (matrix * vectors.unsqueeze(-2)).sum(-1)
    return torch.einsum("...ij,...j->...i", matrix, vectors)

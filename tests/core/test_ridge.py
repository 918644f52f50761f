import numpy as np
import pytest
import torch

from reservoir_ebm.core.ridge import fit_ridge

RNG = np.random.default_rng(0)
X, Y = (torch.from_numpy(RNG.normal(size=(2, 3, 30, width))) for width in (4, 2))
WEIGHTS = torch.from_numpy(RNG.random((2, 3, 30)))


@pytest.mark.parametrize("precise", [False, True])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("shape", [(), (4,), (2, 3, 1), (2, 3, 4)])
def test_each_fit_of_a_batch_is_the_textbook_one(precise, weights, shape):
    ridge = torch.from_numpy(np.random.default_rng(1).random(shape)) if shape else 0.7
    fits = fit_ridge(X, Y, ridge, weights, precise=precise)
    for at in np.ndindex(2, 3):
        x, w = X[at].numpy(), np.eye(30) if weights is None else np.diag(weights[at])
        penalty = np.diag(np.broadcast_to(ridge, (2, 3, 4))[at])
        expected = np.linalg.inv(x.T @ w @ x + penalty) @ x.T @ w @ Y[at].numpy()
        np.testing.assert_allclose(fits[at], expected, atol=1e-12)


def test_the_precise_fit_keeps_a_direction_that_the_normal_equations_lose():
    base, faint = X[0, 0, :, :1], 1e-10 * X[0, 0, :, 1:2]
    x, true = torch.cat([base, base + faint], 1), torch.tensor([[2.0], [-1.0]]).double()
    assert (fit_ridge(x, x @ true, 1e-30, precise=True) - true).abs().max() < 1e-4
    assert (fit_ridge(x, x @ true, 1e-12) - true).abs().max() > 1


@pytest.mark.parametrize("precise", [False, True])
def test_gradients_pass_and_the_dtype_is_kept(precise):
    parts = [
        t.clone().requires_grad_() for t in (X[0, 0], Y[0, 0], WEIGHTS[0, 0, :4], WEIGHTS[0, 0])
    ]
    assert torch.autograd.gradcheck(lambda *given: fit_ridge(*given, precise=precise), parts)
    assert fit_ridge(X.float(), Y.float(), 1.0, precise=precise).dtype == torch.float32

import numpy as np
import pytest
import torch

from reservoir_ebm.core.ridge import fit_ridge, solve_ridge

RNG = np.random.default_rng(0)
X, Y = (torch.from_numpy(RNG.normal(size=(2, 3, 30, width))) for width in (4, 2))


def by_normal_equations(x, y, ridge):
    return solve_ridge(x.mT @ x, x.mT @ y, ridge)


@pytest.mark.parametrize("fit", [fit_ridge, by_normal_equations])
@pytest.mark.parametrize("shape", [(), (4,), (2, 3, 1), (2, 3, 4)])
def test_each_fit_of_a_batch_is_the_textbook_one(fit, shape):
    ridge = torch.from_numpy(np.random.default_rng(1).random(shape)) if shape else 0.7
    fits = fit(X, Y, ridge)
    for at in np.ndindex(2, 3):
        x = X[at].numpy()
        penalty = np.diag(np.broadcast_to(ridge, (2, 3, 4))[at])
        expected = np.linalg.inv(x.T @ x + penalty) @ x.T @ Y[at].numpy()
        np.testing.assert_allclose(fits[at], expected, atol=1e-12)


def test_qr_keeps_a_direction_that_the_normal_equations_lose():
    base, faint = X[0, 0, :, :1], 1e-10 * X[0, 0, :, 1:2]
    x, true = torch.cat([base, base + faint], 1), torch.tensor([[2.0], [-1.0]]).double()
    assert (fit_ridge(x, x @ true, 1e-30) - true).abs().max() < 1e-4
    assert (by_normal_equations(x, x @ true, 1e-12) - true).abs().max() > 1


@pytest.mark.parametrize("fit", [fit_ridge, by_normal_equations])
def test_gradients_pass_and_the_dtype_is_kept(fit):
    parts = [t.clone().requires_grad_() for t in (X[0, 0], Y[0, 0], X[0, 1, 0].abs())]
    assert torch.autograd.gradcheck(fit, parts)
    assert fit(X.float(), Y.float(), 1.0).dtype == torch.float32

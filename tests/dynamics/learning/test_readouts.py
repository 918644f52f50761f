import numpy as np
import pytest
import torch
from torch.testing import assert_close

from reservoir_ebm import dynamics as dyn


def test_a_polynomial_readout_is_exact_on_a_polynomial_even_far_outside_its_data():
    x = torch.from_numpy(np.random.default_rng(0).normal(size=(25_000, 2))) + 10

    def target(x):
        return torch.stack([1 + x[:, 0] * x[:, 1] ** 2, x[:, 0]], -1)

    readout = dyn.fit_readout(x, target(x), dyn.PolynomialFeatures(2, 3))
    assert_close(readout(-x[:5]), target(-x[:5]))


def test_random_features_approximate_a_smooth_function_between_the_samples():
    x = torch.linspace(-2, 2, 401, dtype=torch.float64)[:, None]
    readout = dyn.fit_readout(x[::2], x[::2].sin(), dyn.RandomFeatures.draw(1, 40))
    assert (readout(x) - x.sin()).abs().max() < 1e-8


def test_ridge_agrees_with_the_normal_equations():
    x, y = torch.from_numpy(np.random.default_rng(1).normal(size=(2, 50, 2)))
    readout = dyn.fit_readout(x, y, dyn.PolynomialFeatures(2, 2), ridge=0.3)
    rows = readout.features(readout.whiten(x))
    penalty = (0.3 * torch.linalg.svdvals(rows)[0]) ** 2 * torch.eye(6, dtype=torch.float64)
    expected = torch.linalg.solve(rows.T @ rows + penalty, rows.T @ (y - y.mean(0)))
    expected[0] += y.mean(0)
    assert_close(readout.weights, expected)


def test_relu_and_radial_neurons_follow_their_formulas():
    x = torch.tensor([1.0, -2.0]).double()
    relu = dyn.RandomFeatures([[1, 1], [1, -1]], [0.5, 0.5], "relu", affine=False)
    assert relu(x).tolist() == [0, 3.5]
    radial = dyn.RadialFeatures([[1, -2], [4, 2]], width=5)
    assert radial(x).tolist() == pytest.approx([1, 1, -2, 1, np.exp(-0.5)])


@pytest.mark.parametrize(
    ("features", "error"),
    [
        (dyn.RandomFeatures.draw(2, 200, scale=1, activation="relu"), 0.02),
        (dyn.RadialFeatures.draw(2, 80), 1e-4),
    ],
)
def test_they_approximate_a_function_of_two_states(features, error):
    x = torch.from_numpy(np.random.default_rng(0).uniform(-1, 1, (2200, 2)))
    y = x.prod(-1, keepdim=True).sin()
    readout = dyn.fit_readout(x[:2000], y[:2000], features, ridge=1e-12)
    assert (readout(x[2000:]) - y[2000:]).abs().mean() < error

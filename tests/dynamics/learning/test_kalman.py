import numpy as np
import torch
from torch.testing import assert_close

from reservoir_ebm.dynamics.learning.kalman import Filter


def test_for_a_linear_readout_the_smoother_is_the_gaussian_posterior_mean():
    rng, steps, doubt = np.random.default_rng(0), 8, 0.1
    D, G, H = 0.1 * rng.normal(size=(3, 3)), rng.normal(size=(3, 2)), 0.2 * rng.normal(size=(2, 3))
    start, noise, y = rng.normal(size=3), np.array([0.5, 2]), rng.normal(size=(steps, 2))
    y[3, 0] = y[5] = np.nan

    # Every x and z as a linear function of the first state and the readout's errors.
    prior = np.diag(np.r_[np.zeros(3), np.tile(doubt * noise**2, steps)])
    powers = [np.linalg.matrix_power(D, k) @ G * noise for k in range(40)]
    prior[:3, :3] = sum(power @ power.T for power in powers)
    xs, zs = [np.eye(3, len(prior))], []
    for k in range(steps):
        zs.append(H @ xs[-1] + np.eye(2, len(prior), 3 + 2 * k))
        xs.append(D @ xs[-1] + G @ zs[-1])
    seen, mean = ~np.isnan(y), np.r_[start, np.zeros(2 * steps)]
    Z, R = np.array(zs)[seen], np.diag(np.tile(noise**2, (steps, 1))[seen])
    mean += prior @ Z.T @ np.linalg.solve(Z @ prior @ Z.T + R, y[seen] - Z @ mean)

    D, G, H, start, noise, y = map(torch.from_numpy, (D, G, H, start, noise, y))
    states, samples = Filter(noise, doubt, steps).smooth(lambda x: (H @ x, H), D, G, start, y)
    assert_close(states, torch.from_numpy(np.array(xs) @ mean))
    assert_close(samples, torch.from_numpy(np.array(zs) @ mean))

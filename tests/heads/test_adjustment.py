"""The tools that every fill shares, each against a plain reference."""

import numpy as np
import pytest
import torch
from scipy.interpolate import CubicHermiteSpline

from reservoir_ebm.heads.adjustment import (
    BANDS,
    Flanks,
    GaussianProcess,
    Tape,
    band_means,
    crps,
    ridge_mixing,
)
from reservoir_ebm.heads.strip import BRIDGED, FILLED, MEASURED

SCALES_S, VARIANCES, NOISE = np.array([0.02, 0.3, 4.0]), np.array([1e-3, 1e-2, 1e-1]), 1e-4


def kriged(residual, seen, wanted, fs):
    """The textbook's posterior mean and deviation, from single samples."""

    def covariance(first, second):
        x = np.abs(first[:, None] - second)[..., None] / fs / SCALES_S
        return 1 + ((1 + x) * np.exp(-x)) @ VARIANCES

    cross = covariance(seen, wanted)
    gain = np.linalg.solve(covariance(seen, seen) + (NOISE + 1e-6) * np.eye(len(seen)), cross)
    return residual[seen] @ gain, np.sqrt(1 + VARIANCES.sum() - (gain * cross).sum(0))


def drawn(size, fs, seed):
    x = np.abs(np.arange(size)[:, None] - np.arange(size))[..., None] / fs / SCALES_S
    covariance = ((1 + x) * np.exp(-x)) @ VARIANCES + NOISE * np.eye(size)
    return np.linalg.cholesky(covariance) @ np.random.default_rng(seed).normal(size=size)


def predicted(residual, known, flanks):
    means, weights = flanks.means(residual[None], known[None], np.zeros(1, int))
    variances, noise = torch.tensor(VARIANCES)[None], torch.tensor([[NOISE]])
    process = GaussianProcess(flanks, weights, variances, noise, SCALES_S)
    places = np.arange(*flanks.gaps[0])[None]
    mean, deviation = process.mean(means[:, None], places)[0, 0], process.deviation(places)[0]
    return mean.numpy(), deviation.numpy(), process.size(means[:, None]).item()


@pytest.mark.parametrize("gap", [(40, 70), (0, 30), (50, 51), (95, 100)])
def test_the_gaussian_process_is_the_textbooks_where_bins_are_single_samples(gap):
    residual, known, samples = drawn(100, 100, 0), np.ones(100, bool), np.arange(100)
    known[slice(*gap)] = known[33:37] = False
    mean, deviation, _ = predicted(residual, known, Flanks(np.array([gap]), 100, 0.01, 12))
    seen = samples[known & (samples >= gap[0] - 12) & (samples < gap[1] + 12)]
    np.testing.assert_allclose(
        [mean, deviation], kriged(residual, seen, np.arange(*gap), 100), atol=1e-4
    )


def test_bins_out_to_ten_seconds_say_about_what_all_their_samples_do():
    known, gap = np.abs(np.arange(1100) - 549.5) > 50, np.arange(500, 600)
    sizes = []
    for seed in range(3):
        residual = drawn(1100, 50, seed)
        mean, deviation, size = predicted(
            residual, known, Flanks(np.array([[500, 600]]), 50, 10, 24)
        )
        exact, spread = kriged(residual, np.flatnonzero(known), gap, 50)
        assert np.abs((mean - exact) / spread).max() < 0.35
        np.testing.assert_allclose(deviation, spread, rtol=0.05)
        sizes.append(size)
    assert np.mean(sizes) == pytest.approx(1, abs=0.3)


def test_the_ridge_mixing_is_a_weighted_ridge_regression_with_an_intercept():
    rng = np.random.default_rng(0)
    x, y, shares = rng.normal(size=(9, 20)), rng.normal(size=(9, 5)), rng.dirichlet(np.ones(9))
    centred, inflation = x - shares @ x, rng.uniform(0.5, 2, (4, 1))
    gram = centred.T * shares @ centred
    slopes = np.linalg.solve(
        gram + (0.3 + 1e-4 * gram.trace()) * np.eye(20), centred.T * shares @ y
    )
    intercept = shares @ (y - x @ slopes)
    given = [torch.tensor(part[None]).float() for part in (x, shares, np.array([3.0]), inflation)]
    np.testing.assert_allclose(
        ridge_mixing(*given, kept=4)[0].numpy() @ y,
        intercept + inflation * (y - intercept - x @ slopes)[:4],
        atol=1e-4,
    )


def test_a_tape_is_a_catmull_rom_spline():
    rng = np.random.default_rng(0)
    values, shifts = rng.normal(size=60), rng.uniform(-9, 9, (1, 5, 2))
    places, along = np.arange(20.0, 40)[None], np.linspace(0, 1, 20)[None]
    read, _ = Tape(values[None], np.zeros((1, 60), np.uint8)).read(
        places, along, torch.tensor(shifts)
    )
    spline = CubicHermiteSpline(np.arange(60), values, np.gradient(values))
    np.testing.assert_allclose(read, spline(places + shifts[..., :1] + along * np.diff(shifts)))


def test_band_means_are_means_of_the_quantile_function():
    rng = np.random.default_rng(0)
    members, weights = rng.normal(size=7), rng.dirichlet(np.ones(7))
    members[3] = members[5]
    levels = np.linspace(*BANDS.astype(float).T, 20001)
    wanted = np.quantile(members, levels, weights=weights, method="inverted_cdf").mean(0)
    found = band_means(np.float32(members)[None, :, None], np.float32(weights)[None, :, None])
    np.testing.assert_allclose(found.ravel(), wanted, atol=1e-3)


def test_a_tape_reads_a_parabola_exactly_and_is_level_past_its_ends():
    values = np.array([np.arange(20.0) ** 2, -np.arange(20.0)])
    source = np.tile(np.where(np.arange(20) == 8, FILLED, MEASURED).astype(np.uint8), (2, 1))
    places, along = np.array([[5.0, 6, 30]] * 2), np.array([[0, 1, 1.0]] * 2)
    shifts = torch.tensor([[[0.25, 1.75]]] * 2, dtype=torch.float64, requires_grad=True)
    read, sources = Tape(values, source).read(places, along, shifts, np.arange(2))
    np.testing.assert_allclose(read.detach()[:, 0], [[5.25**2, 7.75**2, 361], [-5.25, -7.75, -19]])
    assert sources[0, 0].tolist() == [MEASURED, FILLED, BRIDGED]
    read[0, 0, :2].sum().backward()
    np.testing.assert_allclose(shifts.grad[0, 0], [2 * 5.25, 2 * 7.75])


def test_crps_agrees_with_its_definition():
    generator = torch.Generator().manual_seed(0)
    members, logits = torch.randn(2, 3, 7, 4, generator=generator)
    weights, truth = logits.softmax(1), torch.randn(3, 4, generator=generator)
    apart = (members[:, :, None] - members[:, None]).abs() * weights[:, :, None] * weights[:, None]
    wanted = (weights * (members - truth[:, None]).abs()).sum(1) - apart.sum((1, 2)) / 2
    torch.testing.assert_close(crps(members, weights, truth), wanted)


def test_band_means_by_hand():
    members, weights = np.float32([[[4], [0], [2]]]), np.float32([[[0.25], [0.5], [0.25]]])
    means = band_means(members, weights, np.float32([[0, 1], [0.4, 0.6], [0.8, 0.9]]))
    np.testing.assert_allclose(means.ravel(), [1.5, 1, 4], rtol=1e-5)

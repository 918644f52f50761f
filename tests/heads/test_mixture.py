"""The energy of a completion under an ensemble, and the wrong completions that train it."""

import numpy as np
import pytest
import torch
from scipy.signal import lfilter
from scipy.special import logsumexp

from reservoir_ebm.errors import InputError
from reservoir_ebm.heads import MemoryHead
from reservoir_ebm.heads.energy import START, STEPS_S, Misfit, ResidualModel
from reservoir_ebm.heads.negatives import KINDS, Negatives


@pytest.fixture(scope="module")
def residual():
    return ResidualModel().requires_grad_(False)


def ensemble(size, fs, count=5, seed=0):
    """Beats at unlike times, each with its own noise."""
    rng = np.random.default_rng(seed)
    phases = np.arange(size) / fs + rng.uniform(0, 0.2, (count, 1)) + 0.3
    members = np.sin(np.pi * phases) ** 200 + rng.normal(0, 0.01, (count, size))
    return members, rng.dirichlet(np.full(count, 5))


def plain_energy(y, members, weights, fs):
    def spread(curves):
        return (weights @ np.abs(curves - weights @ curves)).mean() + 0.003

    level, by_member = weights @ members[:, 0], 0
    for step_s, (last, before, alpha, beta) in zip(STEPS_S, START, strict=True):
        taps = np.zeros(2 * max(round(step_s * fs), 1) + 1)
        taps[[0, len(taps) // 2, -1]] = 1, -last, -before
        given, expected = lfilter(taps, 1, y - level), lfilter(taps, 1, members - level)
        misfit = np.log1p(np.abs(lfilter(taps, 1, y - members)) / spread(expected)).mean(1)
        ratio = (np.abs(given).mean() + 0.0006) / (np.abs(expected).mean(1) + 0.0006)
        by_member = by_member + alpha * misfit + beta * np.log(ratio) ** 2
    return np.log(spread(members) / 0.003) - logsumexp(-20 * by_member, b=weights) / 20


@pytest.mark.parametrize("fs", [25, 360, 1000])
def test_the_energy_is_its_equation_alone_and_in_batches(residual, fs):
    gaps = [ensemble(size, fs, count) for size, count in [(1, 5), (90, 3), (7, 1), (3000, 4)]]
    values = [np.roll(members[0], 2) + 0.05 for members, _ in gaps]
    wanted = [plain_energy(y, *gap, fs) for y, gap in zip(values, gaps, strict=True)]
    alone = [
        residual.energy(torch.tensor(y), *gap, fs) for y, gap in zip(values, gaps, strict=True)
    ]
    np.testing.assert_allclose(alone, wanted, rtol=1e-5)
    np.testing.assert_allclose(
        residual.energies(values, *zip(*gaps, strict=True), fs), wanted, rtol=1e-3
    )


@pytest.mark.parametrize(("size", "fs"), [(1, 360), (20, 100), (720, 360), (12000, 100)])
def test_members_are_minima_and_no_blur_is_lower_than_the_heaviest(residual, size, fs):
    (members, weights), rng = ensemble(size, fs), np.random.default_rng(1)

    def energy(values):
        return residual.energy(torch.tensor(values), members, weights, fs)

    at_members = energy(members)
    nudged = members[:, None] + rng.normal(0, 1e-4, (len(members), 8, size))
    heavy = weights >= np.median(weights)
    assert (energy(nudged) > at_members[:, None])[heavy].all()
    blurs = np.vstack([weights, rng.dirichlet(np.ones(len(members)), 8)]) @ members
    assert (energy(blurs) > at_members[weights.argmax()]).all()


def test_a_wider_ensemble_has_more_energy(residual):
    members, weights = ensemble(200, 360)
    narrow = members[0] + (members - members[0]) / 10
    best = torch.tensor(members[0])
    assert residual.energy(best, narrow, weights, 360) + 1 < residual.energy(
        best, members, weights, 360
    )


def test_the_plain_misfit_is_lowest_at_its_centre():
    energy = Misfit(np.array([1.0, 2]), np.full(2, 0.003))
    assert energy(torch.tensor([[1.0, 2], [1, 2.012]])).tolist() == pytest.approx(
        np.log(2) + np.r_[0, 1], 1e-4
    )


def test_each_kind_of_wrong_completion():
    truth, fill = torch.tensor([[1.0, 5, 3, 4, 99]]), torch.tensor([[1.0, 1, 1, 1, 99]])
    given = (
        truth,
        fill,
        torch.zeros(1, 1),
        torch.tensor([[4]]),
        20,
        torch.Generator().manual_seed(0),
    )
    wrong = dict(zip(KINDS, Negatives(*given).of_kinds(KINDS)[0, :, :4].numpy(), strict=True))
    assert wrong["zeros"].tolist() == [0, 0, 0, 0]
    assert wrong["line"].tolist() == [1, 2, 3, 4]
    assert wrong["flipped"].tolist() == [1, -1, 3, 4]
    assert wrong["backward"].tolist() == [1, 2, 6, 4]
    assert wrong["smeared"].tolist() == [3, 3, 4, 3.5]
    assert wrong["shifted"].tolist() in ([3, 4, 1, 5], [4, 1, 5, 3])
    assert np.abs(wrong["scrambled"] - 1).tolist() == [0, 4, 2, 3]
    assert 0 < np.abs(wrong["hiss"] - 1).max() < 0.1
    assert 0 < np.abs(wrong["noise"] - [1, 5, 3, 4]).max() < 1
    with pytest.raises(InputError, match="give a list of zeros, line"):
        MemoryHead(negatives=["lines"])

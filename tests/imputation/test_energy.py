from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import reservoir_ebm
from reservoir_ebm.errors import InputError

FORMAT_1 = Path(__file__).parents[1] / "stored" / "format1"
OLD = [FORMAT_1 / name / "checkpoints" / "best.ckpt" for name in ("memory", "state_space")]


@pytest.fixture(scope="module")
def leads(heartbeat):
    """The truth, and two leads with gaps: at both ends, of one sample, shared, and too long."""
    truth = np.c_[heartbeat[:14400], 3 - 2 * heartbeat[:14400]]
    damaged = truth.copy()
    for start, stop, lead in [(0, 30, 0), (2000, 2001, 0), (4000, 4150, ...), (14300, 14400, 1)]:
        damaged[start:stop, lead] = np.nan
    damaged[6000:8200, 1] = damaged[10000:12200] = np.nan
    return truth, damaged


@pytest.mark.parametrize("name", ["default", "esn_tanh_pca", "lsm_spikes", *OLD], ids=str)
def test_a_gaps_energy_is_that_of_its_fill_and_has_a_gradient_there_only(name, leads):
    model, (_, damaged) = reservoir_ebm.load(name), leads
    result = model.impute(damaged, 360)
    completions = torch.tensor(np.stack([result.signal, result.signal + 0.3]), requires_grad=True)
    energies = model.energy(damaged, 360, completions)
    reported = [gap.energy for gap in result.gaps]  # in float32, and near 0 for one sample
    np.testing.assert_allclose(energies[0].detach(), reported, rtol=1e-4, atol=2e-5)
    assert energies[0].isnan().tolist() == [gap.verdict == "left_open" for gap in result.gaps]
    energies.nansum().backward()
    moved = completions.grad[1].numpy() != 0
    np.testing.assert_array_equal(moved, np.isnan(damaged) & ~np.isnan(result.signal))


def test_the_gradient_is_right_and_the_unit_does_not_matter(default_model, heartbeat):
    truth = heartbeat[:7200]
    damaged = np.where(np.abs(np.arange(7200) - 3600) < 6, np.nan, truth)
    energy, whole = default_model.energy_function(damaged, 360), torch.tensor(truth[None])
    hidden = torch.tensor(np.isnan(damaged))[None]
    inside = whole[hidden].requires_grad_()
    assert torch.autograd.gradcheck(lambda y: energy(whole.masked_scatter(hidden, y)), inside)
    other = default_model.energy(500 - 1000 * damaged, 360, [500 - 1000 * truth])
    torch.testing.assert_close(other, energy(whole), rtol=1e-3, atol=0)


def test_bad_completions_are_refused_with_the_cause(default_model, leads):
    truth, damaged = leads
    energy = default_model.energy_function(damaged, 360)
    for bad, cause in [(truth, r"give \(n, 14400, 2\)"), ([damaged], "NaN"), (["a"], "numbers")]:
        with pytest.raises(InputError, match=cause):
            energy(bad)
    assert default_model.energy(truth, 360, [truth] * 3).shape == (3, 0)


def test_a_head_without_an_ensemble_has_an_energy_too(leads, monkeypatch):
    model, (truth, damaged) = reservoir_ebm.load(), leads
    fill = model.module.head.fill
    monkeypatch.setattr(
        model.module.head,
        "fill",
        lambda *given: [replace(done, members=None, weights=None) for done in fill(*given)],
    )
    right, wrong = model.energy(damaged, 360, [truth, -truth])
    assert not (wrong <= right).any()


def test_the_module_fills_a_batch_as_impute_does(default_model, heartbeat):
    batch = torch.tensor(heartbeat[:14400].reshape(2, -1), dtype=torch.float32)
    batch[0, 3000:3100] = batch[1, 500:520] = torch.nan
    filled = default_model.module(batch.requires_grad_(), 360)
    assert filled.dtype == torch.float32
    for own, signal in zip(filled.detach(), batch.detach().double().numpy(), strict=True):
        np.testing.assert_allclose(own, default_model.impute(signal, 360).signal, atol=1e-6)
    filled.sum().backward()
    torch.testing.assert_close(batch.grad, batch.isfinite().float())
    with pytest.raises(InputError, match="batch, samples"):
        default_model.module(batch[0], 360)

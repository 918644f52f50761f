"""The heads of earlier checkpoint formats keep what they learned."""

from pathlib import Path

import numpy as np
import pytest
import torch

import reservoir_ebm
from reservoir_ebm.heads import Strip

STORED = Path(__file__).parents[1] / "stored"
# `error_on` of each, as measured at 8308142.
RELEASED = {
    "format1/memory": 0.1205,
    "format1/state_space": 0.4024,
    "format2/memory": 0.0974,
    "format2/observers": 0.289,
    "format2/state_space": 0.1057,
}


def error_on(heartbeat, run):
    """The head's own mean error in gaps of 0.1 to 1 s."""
    model, truth = (
        reservoir_ebm.load(STORED / run / "checkpoints" / "best.ckpt").module,
        heartbeat / 2,
    )
    starts = np.arange(1000, 36000, 1000)
    gaps = np.c_[starts, starts + np.resize([36, 72, 180, 360], len(starts))]
    damaged = truth[:37000].copy()
    for start, stop in gaps:
        damaged[start:stop] = np.nan
    fills = model.head.fill(model.reservoir, [Strip.of(damaged, 360)])
    pairs = zip(fills, gaps, strict=True)
    return np.mean(
        [np.abs(fill.values - truth[start:stop]).mean() for fill, (start, stop) in pairs]
    )


@pytest.mark.parametrize("run", RELEASED)
def test_a_stored_head_fills_real_ecg_as_well_as_it_did(run, heartbeat):
    assert error_on(heartbeat, run) < 1.03 * RELEASED[run]


def test_a_refit_keeps_its_filter_and_its_metric():
    path = STORED / "format2" / "state_space" / "checkpoints" / "best.ckpt"
    model, stored = reservoir_ebm.load(path).module, torch.load(path)["state_dict"]
    drive = torch.randn(2, 1, 40, 2, generator=torch.Generator().manual_seed(0))
    for way, keys in enumerate(model.head.keys(model.reservoir, drive)):
        entry, metric = (
            stored[f"model.head.refit.filter.{name}"][way] for name in ("entry", "metric")
        )
        blocks = (model.reservoir(drive[way])[0] @ entry).view(40, 3, 4)
        for step in range(1, 40):
            blocks[step] = blocks[step].lerp(blocks[step - 1], torch.tensor([[0], [0.7], [0.93]]))
        state = blocks.sum(1).T
        torch.testing.assert_close(keys[0], state + 3 * metric @ state, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("run", RELEASED)
def test_the_intervals_of_a_stored_model_still_hold(heartbeat, run):
    truth, hidden = heartbeat[:54000], np.arange(54000) % 1801 > 1680
    model = reservoir_ebm.load(STORED / run / "checkpoints" / "best.ckpt")
    result = model.impute(np.where(hidden, np.nan, truth), 360)
    assert 0.8 < ((result.lower <= truth) & (truth <= result.upper))[hidden].mean() < 0.97

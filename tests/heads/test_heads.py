import numpy as np
import pytest
import torch
from scipy.signal import resample_poly

import reservoir_ebm
from reservoir_ebm.core.spans import mask_of
from reservoir_ebm.datasets.segments import Segment
from reservoir_ebm.heads import ObserverHead
from reservoir_ebm.heads.observers.observer import Observer
from reservoir_ebm.reservoirs import EchoStateNetwork
from reservoir_ebm.training.samplers.examples import Example
from reservoir_ebm.zoo.catalogue import MODELS


@pytest.fixture(scope="module")
def source(heartbeat):
    return Segment("208", "208", resample_poly(heartbeat[:36000], 5, 18)[:, None], 100.0)


def windows(source, count):
    """Examples of 256 samples, each with 20 hidden around a beat."""
    size = len(source.leads)
    return [
        Example.hiding(source, mask_of([beat - 10, beat + 10], size), slice(beat - 128, beat + 128))
        for beat in source.beats[5 : 5 + count]
    ]


@pytest.mark.parametrize("name", MODELS)
def test_untrusted_samples_cannot_influence_a_fill(source, name):
    model, signal = reservoir_ebm.load(name), source.signal[:3000].copy()
    signal[1500:1520] = np.nan
    untrusted = mask_of([[900, 950], [1480, 1500]], 3000)
    signals = [signal, np.where(untrusted, -signal, signal)]
    shielded, exposed = (
        [model.impute(each, 100, untrusted=mask).upper[1500:1520] for each in signals]
        for mask in (untrusted, None)
    )
    np.testing.assert_array_equal(*shielded)
    assert not np.array_equal(*exposed)


def test_memory_energy_is_low_only_where_the_recording_repeats(default_model, heartbeat):
    signals = [np.tile(heartbeat[200:500], 40), heartbeat[:12000].copy(), heartbeat[:12000].copy()]
    signals[2][5800:6300] = np.random.default_rng(0).normal(0, 0.5, 500)
    for signal in signals:
        signal[6000:6100] = np.nan
    energies = [default_model.impute(signal, 360).gaps[0].energy for signal in signals]
    assert energies[0] + 1 < energies[1] < energies[2]


def test_the_papers_head_trains_on_its_four_terms(source):
    torch.manual_seed(0)
    head, reservoir, examples = ObserverHead(), EchoStateNetwork(units=32), windows(source, 16)
    strips, truths = [each.strip for each in examples], [each.truth for each in examples]
    head.start(reservoir, [(strips, truths)])
    features, optimizer = head.encode(reservoir, strips), torch.optim.Adam(head.parameters(), 3e-3)
    history = []
    for _ in range(5):
        terms = head.losses(features, truths, torch.Generator().manual_seed(0))
        optimizer.zero_grad()
        terms["loss"].backward()
        optimizer.step()
        head.constrain()
        history.append(terms["loss"].item())
    weighted = terms["contrastive"] + 0.4 * terms["decoder"] + 0.4 * terms["teacher"]
    assert history[-1] == pytest.approx((weighted + 1e-5 * terms["l2"]).item())
    assert history[-1] < history[0]


@pytest.mark.parametrize(
    ("nu", "wanted"), [(None, 9 + 4), (3.0, 4 * np.log(4) + 4 * np.log(7 / 3))]
)
def test_energy_by_hand(nu, wanted):
    observer = Observer(0.3, 8.0, nu)
    observer.C.data, observer.log_sigma_h.data = torch.zeros(5), torch.zeros(5)
    energy = observer.energy(
        torch.full((1, 1, 5), 2.0), torch.tensor([[3.0]]), torch.zeros(1, 1, 5)
    )
    assert energy.item() == pytest.approx(wanted)

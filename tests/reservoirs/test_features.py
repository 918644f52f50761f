import numpy as np
import pytest
import scipy.signal
import scipy.stats
import torch
from sklearn.decomposition import PCA

from reservoir_ebm.errors import InputError
from reservoir_ebm.reservoirs import EchoStateNetwork, hilbert_features, principal_axes


def test_principal_axes_agree_with_scikit_learn(ecg_drive):
    states = EchoStateNetwork(units=40)(ecg_drive(70, 256)).flatten(0, 1).double()
    peer = PCA(0.999, svd_solver="full").fit(states.numpy())
    mean, axes, variances = principal_axes(states, 0.999, 1)
    np.testing.assert_allclose(mean, peer.mean_, atol=1e-10)
    np.testing.assert_allclose(axes.T, peer.components_, atol=1e-8)
    np.testing.assert_allclose(variances, peer.explained_variance_)
    assert principal_axes(states, 0.5, 8)[1].shape == (40, 8)
    assert principal_axes(states, 0.5, 99)[1].shape == (40, 40)


@pytest.mark.parametrize("steps", [255, 256])
def test_hilbert_features_agree_with_scipy(ecg_drive, steps):
    signal = ecg_drive(3, steps)[..., 0].double()
    analytic = scipy.signal.hilbert(signal.numpy())
    phase = np.angle(analytic)
    expected = np.stack([np.abs(analytic), np.cos(phase), np.sin(phase)], axis=2)
    np.testing.assert_allclose(hilbert_features(signal), scipy.stats.zscore(expected, 1), atol=1e-9)


@pytest.mark.parametrize("level", [0.0, 3.0])
def test_a_flat_window_has_no_hilbert_features(level):
    assert not hilbert_features(torch.full((1, 256), level)).any()


def test_wrong_shapes_are_refused():
    with pytest.raises(InputError, match=r"\(N, F\)"):
        principal_axes(torch.zeros(2, 3, 4), 0.9, 8)
    with pytest.raises(InputError, match=r"\(batch, time\)"):
        hilbert_features(torch.zeros(2, 3, 1))

from fractions import Fraction

import numpy as np
import pytest
import torch

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.errors import InputError


def version_1():
    """A file as the first release writes it: dx/dt = -2x + 3 (1 + 5 · (x - 1)/2)."""
    features = {"kind": "polynomial_features", "units": 1, "degree": 1}
    one = torch.ones(1, 1, dtype=torch.float64)
    readout = {"weights": torch.cat([one, 5 * one]), "mean": one[0], "whitening": one / 2}
    model = {
        "kind": "closed_loop",
        "reservoir": {"kind": "linear_reservoir", "A": 2 * one, "C": 3 * one},
        "readout": {"kind": "readout", "features": features, **readout},
        "landmarks": one,
    }
    return {"format": "reservoir_ebm.dynamics", "format_version": 1, "model": model}


def test_a_version_1_file_opens(tmp_path):
    torch.save(version_1(), tmp_path / "model.pt")
    assert dyn.load(tmp_path / "model.pt")(torch.tensor([3.0]).double()).item() == 12


@pytest.mark.parametrize(
    "features",
    [
        dyn.PolynomialFeatures(np.int64(2), 3),
        dyn.RandomFeatures.draw(2, 9, activation="relu"),
        dyn.RadialFeatures.draw(2, 9),
    ],
)
@pytest.mark.parametrize(
    "medium",
    [
        dyn.paper_reservoir(2),
        dyn.LeakyReservoir(np.eye(2), [1, 2], [3, 4], 5),
        dyn.SineReservoir(0.5),
    ],
)
def test_a_saved_model_is_the_same_field_bit_for_bit(tmp_path, medium, features):
    x = torch.from_numpy(np.random.default_rng(0).normal(size=(30, 2)))
    model = dyn.ClosedLoop(medium, dyn.fit_readout(x, x[:, :1].sin(), features), x)
    dyn.save(model, tmp_path / "model.pt")
    assert torch.equal(dyn.load(tmp_path / "model.pt")(x), model(x))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "upgrade"),
        ({"format": "other"}, "not a saved"),
        ({"note": Fraction(1, 2)}, "not a saved"),  # Unpickling it would call a class.
        ({"model": {"kind": "fractions.Fraction"}}, "damaged"),
    ],
)
def test_other_files_are_refused(tmp_path, change, message):
    torch.save(version_1() | change, tmp_path / "model.pt")
    with pytest.raises(InputError, match=message):
        dyn.load(tmp_path / "model.pt")


def test_a_missing_file_and_a_text_file_are_named(tmp_path):
    with pytest.raises(InputError, match="cannot read"):
        dyn.load(tmp_path / "metrics.json")
    (tmp_path / "metrics.json").write_text("{}")
    with pytest.raises(InputError, match=r"metrics\.json is not"):
        dyn.load(tmp_path / "metrics.json")

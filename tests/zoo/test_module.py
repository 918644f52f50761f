"""A whole model as a PyTorch module."""

import pytest
import torch

import reservoir_ebm
from reservoir_ebm.errors import InputError


class AtItsRate(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, signals):
        return self.model(signals, 360)


@pytest.fixture(scope="module")
def signals(heartbeat, hide):
    return torch.from_numpy(hide(heartbeat[:3600], (1800, 1850)))[None]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("capture", [torch.jit.trace, torch.export.export])
def test_it_refuses_to_become_a_graph(default_model, signals, capture):
    with pytest.raises(InputError, match="cannot be exported or traced"):
        capture(AtItsRate(default_model.module), (signals,))


def test_compiling_it_changes_no_fill(default_model, signals):
    network = AtItsRate(default_model.module)
    assert torch.equal(torch.compile(network, backend="eager")(signals), network(signals))


@pytest.mark.parametrize("name", ["default", "lsm_rates"])
def test_casting_it_changes_no_fill(signals, name):
    module = reservoir_ebm.load(name).module
    before = module(signals, 360)
    assert before.dtype == torch.float64
    assert torch.equal(module.double()(signals, 360), before)
    assert torch.equal(module.half()(signals, 360), before)

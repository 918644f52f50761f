import pytest
import torch
from torch.testing import assert_close

from reservoir_ebm import dynamics as dyn


@pytest.mark.parametrize("source", [dyn.lorenz(), dyn.rossler(), dyn.circle(), dyn.lorenz(rho=0.5)])
def test_listed_fixed_points_are_fixed(source):
    assert_close(source.field(source.fixed_points), torch.zeros_like(source.fixed_points))

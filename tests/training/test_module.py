"""The Lightning module under a user's own Trainer, and heads that size themselves late."""

from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import torch
from lightning import Trainer
from lightning.pytorch.callbacks import StochasticWeightAveraging, WeightAveraging
from torch import nn

import reservoir_ebm
from reservoir_ebm.datasets import Noise, Split, demo
from reservoir_ebm.errors import InputError
from reservoir_ebm.heads import Completion, Head, Strip
from reservoir_ebm.training.datamodule import GapDataModule
from reservoir_ebm.training.module import GapModule
from reservoir_ebm.training.samplers import WindowSampler

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


class Lazy(Head):
    def __init__(self):
        super().__init__()
        self.out = nn.LazyLinear(1)

    def encode(self, reservoir, strips):
        return [(strip, reservoir(self.drive(strip)[None])[0]) for strip in strips]

    def predict(self, states):
        return self.out(states)[:, 0]

    def losses(self, features, truths, generator):
        fills = torch.stack([self.predict(states) for _, states in features])
        self.dtype_seen = fills.dtype
        return {"loss": (fills - self.tensor(np.array(truths))).abs().mean()}

    @torch.no_grad()
    def complete(self, features):
        fills = [self.predict(each[a:b]).numpy() for strip, each in features for a, b in strip.gaps]
        return [Completion(fill, np.ones(len(fill)), np.ones(len(fill)), 1.0) for fill in fills]


class BuiltInStart(Lazy):
    def __init__(self):
        Head.__init__(self)

    def start(self, reservoir, batches):
        width = len(batches[0][0])  # a size that only the data tells
        self.out = nn.Sequential(nn.Linear(reservoir.units, width), nn.Linear(width, 1))


class Forgetful(BuiltInStart):
    def start(self, reservoir, batches):
        super().start(reservoir, batches)
        self.level = float(np.ptp(batches[0][1]))

    def predict(self, states):
        return super().predict(states) + self.level


def module_of(head, lr=0.01):
    target = head if isinstance(head, str) else f"{head.__module__}.{head.__name__}"
    reservoir = {"_target_": "reservoir_ebm.reservoirs.EchoStateNetwork", "units": 16}
    model = {"reservoir": reservoir | {"density": 0.3}, "head": {"_target_": target}}
    return GapModule(model, {"lr": lr, "schedule": "constant"})


def fit(module, **options):
    sampler = WindowSampler(gap=10, placement="random", noise=Noise(), window=64, batch_size=20)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = Trainer(accelerator="cpu", **quiet | {"max_epochs": 1} | options)
    trainer.fit(module, datamodule=GapDataModule(demo(seconds=40), Split(), sampler, 0))
    return trainer


@pytest.mark.parametrize("head", ["reservoir_ebm.heads.StateSpaceHead", Lazy, BuiltInStart])
def test_a_head_loads_as_it_was_trained_and_fitting_again_keeps_it(head, tmp_path):
    trained = module_of(head)
    fit(trained).save_checkpoint(path := tmp_path / "model.ckpt")
    optimizer = {"lr": 0.0, "schedule": "constant"}
    loaded = GapModule.load_from_checkpoint(path, weights_only=True, optimizer=optimizer)
    fit(loaded)
    for model in (loaded.model, reservoir_ebm.load(path).model):
        torch.testing.assert_close(model.head.state_dict(), trained.model.head.state_dict())


def test_a_head_that_would_load_as_another_is_refused_before_it_trains():
    module = module_of(Forgetful)
    with pytest.raises(InputError, match=r"Forgetful would not load .* parameters or buffers"):
        fit(module)
    assert module.global_step == 0


@pytest.mark.parametrize(("mixed", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_losses_run_in_mixed_precision_if_the_head_allows_it(mixed, dtype):
    module = module_of(Lazy)
    module.model.head.mixed_precision = mixed
    fit(module, precision="bf16-mixed")
    assert module.model.head.dtype_seen == dtype


@pytest.mark.parametrize("head", ["reservoir_ebm.heads.StateSpaceHead", BuiltInStart])
@pytest.mark.parametrize(
    "averaging", [WeightAveraging, partial(StochasticWeightAveraging, 0.01, 1)]
)
def test_weights_can_be_averaged_though_the_head_is_sized_late(head, averaging):
    module = module_of(head)
    graph = deepcopy(module.model.reservoir.state_dict())
    fit(module, callbacks=[averaging()], max_epochs=2)
    torch.testing.assert_close(module.model.reservoir.state_dict(), graph, atol=0, rtol=0)
    assert all(weights.isfinite().all() for weights in module.parameters())


def test_a_plain_loader_cannot_train_and_is_told_what_can():
    module, loader = module_of(Lazy), torch.utils.data.DataLoader([(torch.zeros(999), 100)])
    for _ in ("new", "trained"):
        with pytest.raises(InputError, match=r"no plain DataLoader.*GapDataModule"):
            Trainer(logger=False, enable_checkpointing=False, max_epochs=1).fit(module, loader)
        fit(module)


def test_the_drive_is_on_the_heads_device():
    assert Lazy().to("meta").drive(Strip.of(np.zeros(9), 100)).is_meta


def test_the_module_can_be_called_and_can_predict(heartbeat):
    module, batch = module_of(Lazy), torch.tensor(heartbeat[:7200].reshape(2, -1))
    batch[:, 2000:2030] = torch.nan
    with pytest.raises(InputError, match="no weights yet"):
        module(batch, 360)
    trainer = fit(module)
    filled = module(batch, 360)
    assert filled.isfinite().all()
    loader = torch.utils.data.DataLoader([(signal, 360) for signal in batch], batch_size=2)
    torch.testing.assert_close(trainer.predict(module, loader)[0], filled)

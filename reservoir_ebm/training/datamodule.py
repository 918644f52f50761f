"""One Lightning data module for every model."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader

from reservoir_ebm.datasets.segments import Segment
from reservoir_ebm.datasets.splits import Split
from reservoir_ebm.training.module import GapModule
from reservoir_ebm.training.samplers.examples import Batch, Sampler

START_BATCHES = 24  # on which a head fits its PCA, statistics and ridge start


class GapDataModule(LightningDataModule):
    """Serves a sampler's batches. Processes share out training, and each does all validation."""

    def __init__(
        self, segments: Sequence[Segment], split: Split, sampler: Sampler, seed: int
    ) -> None:
        super().__init__()
        self.sampler = sampler
        sampler.setup(segments, split.suited_to(segments), seed)

    def setup(self, stage: str) -> None:
        """Lightning calls this before any callback, such as one that copies the weights."""
        if self.trainer and isinstance(module := self.trainer.lightning_module, GapModule):
            self.start(module)

    def start(self, module: GapModule) -> None:
        """A head's sizes follow from the data. One that was loaded or trained keeps its weights."""
        if not module.model.head.has_started():
            module.start(list(islice(self.batches("train"), START_BATCHES)))

    def batches(self, stage: str) -> Iterator[Batch]:
        """A stage's batches, as in the first epoch."""
        return (self.sampler.batch(stage, 0, at) for at in range(self.sampler.count(stage)))

    def train_dataloader(self) -> DataLoader[Batch]:
        assert self.trainer is not None
        count, world = self.sampler.count("train"), self.trainer.world_size
        share = range(self.trainer.global_rank, -(-count // world) * world, world)
        return self._loader("train", self.trainer.current_epoch, [at % count for at in share])

    def val_dataloader(self) -> DataLoader[Batch]:
        return self._loader("val", 0, range(self.sampler.count("val")))

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        """A batch is NumPy; the head makes its tensors on its own device."""
        return batch

    def _loader(self, stage: str, epoch: int, indices: Any) -> DataLoader[Batch]:
        batch_of: Any = partial(self.sampler.batch, stage, epoch)
        return DataLoader(indices, batch_size=None, collate_fn=batch_of)

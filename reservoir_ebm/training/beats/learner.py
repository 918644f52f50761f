"""What the detector's training shares with that of the model of the rhythm."""

from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor

from reservoir_ebm.training.optimizers import optimization


class Learner(LightningModule):
    """`network` holds the options of a subclass's network, and `weights` those of the terms."""

    def __init__(
        self, network: dict[str, Any], optimizer: dict[str, Any], weights: dict[str, float]
    ) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        self.settings, self.weights = optimizer, weights

    def configure_optimizers(self) -> Any:
        return optimization(self.settings, self.parameters(), self.trainer.max_steps, fused=False)

    def logged_loss(self, stage: str, terms: dict[str, Tensor], **scores: Tensor) -> Tensor:
        """The weighted sum of the terms, which is logged with them and the other `scores`."""
        loss = torch.stack([self.weights[name] * term for name, term in terms.items()]).sum()
        logged = terms | {"loss": loss} | scores
        self.log_dict({f"{stage}/{name}": value for name, value in logged.items()}, batch_size=1)
        return loss


def among(logits: Tensor, bits: Tensor) -> Tensor:
    """Minus the log of the chance that the answer is one of those that the `bits` allow."""
    allowed = (bits[..., None].long() >> torch.arange(logits.shape[-1], device=bits.device)) & 1
    return logits.logsumexp(-1) - logits.masked_fill(allowed == 0, -1e4).logsumexp(-1)

"""A model: a fixed reservoir, a trained head, and the calibration of the head's doubts."""

from torch import nn

from reservoir_ebm.heads import Head
from reservoir_ebm.imputation.calibration import Calibration
from reservoir_ebm.reservoirs import Reservoir


class Model(nn.Module):
    """Everything that a checkpoint holds. `alone` and `guided` are for fills that were made
    without and with the help of other leads."""

    def __init__(self, reservoir: Reservoir, head: Head) -> None:
        super().__init__()
        self.reservoir, self.head = reservoir, head
        self.alone, self.guided = Calibration(), Calibration()

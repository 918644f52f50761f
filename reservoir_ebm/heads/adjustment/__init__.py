"""Copying neighbours into a gap, adjusting them to it, and pooling them."""

from reservoir_ebm.heads.adjustment.gaussian_process import Flanks, GaussianProcess
from reservoir_ebm.heads.adjustment.quantiles import BANDS, band_means, crps
from reservoir_ebm.heads.adjustment.ridge import ridge_mixing
from reservoir_ebm.heads.adjustment.tape import Tape

__all__ = ["BANDS", "Flanks", "GaussianProcess", "Tape", "band_means", "crps", "ridge_mixing"]

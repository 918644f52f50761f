"""Continuous-time reservoirs, after Hart's "Generalised Synchronisations, Embeddings, and
Approximations for Continuous Time Reservoir Computers". Section and theorem numbers are his.

Tensors are float64. Time is the first axis, coordinates are the last, and batch axes lie between.
"""

from reservoir_ebm.dynamics.analysis.conditions import (
    check_conditions,
    contraction_rate,
    rank_ratio,
    smoothness_margin,
)
from reservoir_ebm.dynamics.analysis.stability import (
    eigenvalue_errors,
    find_fixed_point,
    jacobian,
    lyapunov_exponents,
    spectrum,
)
from reservoir_ebm.dynamics.analysis.synchrony import (
    pde_residual,
    synchronisation,
    synchronisation_slope,
)
from reservoir_ebm.dynamics.learning.closed_loop import ClosedLoop
from reservoir_ebm.dynamics.learning.embedding import embed, fit_closed_loop
from reservoir_ebm.dynamics.learning.features import (
    PolynomialFeatures,
    RadialFeatures,
    RandomFeatures,
)
from reservoir_ebm.dynamics.learning.fixed_points import estimate_fixed_points
from reservoir_ebm.dynamics.learning.loop import FreeRun, valid_time
from reservoir_ebm.dynamics.learning.readouts import Readout, fit_readout
from reservoir_ebm.dynamics.learning.sampled_fit import fit_sampled_loop
from reservoir_ebm.dynamics.learning.sampled_loop import SampledLoop
from reservoir_ebm.dynamics.learning.storage import load, save
from reservoir_ebm.dynamics.solvers.integrate import (
    BlowUpError,
    Solver,
    Trajectory,
    drive,
    solve,
    time_grid,
)
from reservoir_ebm.dynamics.solvers.noise import drive_noisy, solve_noisy, stationary_covariance
from reservoir_ebm.dynamics.solvers.sampled import drive_samples
from reservoir_ebm.dynamics.systems.reservoirs import (
    LeakyReservoir,
    LinearReservoir,
    Reservoir,
    SineReservoir,
    geometric_reservoir,
    paper_reservoir,
    resonant_reservoir,
    tanh_reservoir,
)
from reservoir_ebm.dynamics.systems.sources import Source, circle, lorenz, rossler

__all__ = [
    "BlowUpError",
    "ClosedLoop",
    "FreeRun",
    "LeakyReservoir",
    "LinearReservoir",
    "PolynomialFeatures",
    "RadialFeatures",
    "RandomFeatures",
    "Readout",
    "Reservoir",
    "SampledLoop",
    "SineReservoir",
    "Solver",
    "Source",
    "Trajectory",
    "check_conditions",
    "circle",
    "contraction_rate",
    "drive",
    "drive_noisy",
    "drive_samples",
    "eigenvalue_errors",
    "embed",
    "estimate_fixed_points",
    "find_fixed_point",
    "fit_closed_loop",
    "fit_readout",
    "fit_sampled_loop",
    "geometric_reservoir",
    "jacobian",
    "load",
    "lorenz",
    "lyapunov_exponents",
    "paper_reservoir",
    "pde_residual",
    "rank_ratio",
    "resonant_reservoir",
    "rossler",
    "save",
    "smoothness_margin",
    "solve",
    "solve_noisy",
    "spectrum",
    "stationary_covariance",
    "synchronisation",
    "synchronisation_slope",
    "tanh_reservoir",
    "time_grid",
    "valid_time",
]

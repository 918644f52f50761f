"""`reservoir-ebm-train`: the Hydra app."""

import logging
import warnings
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig
from omegaconf.errors import MissingMandatoryValue

from reservoir_ebm.errors import InputError

log = logging.getLogger(__name__)


@hydra.main(version_base="1.3", config_path="pkg://reservoir_ebm.conf", config_name="train")
def main(config: DictConfig) -> float | None:
    """Returns the validation error, which is all that a search may see."""
    from reservoir_ebm.training.run import run  # here, so that --help does not wait for Lightning

    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module="lightning")
    folder = Path(HydraConfig.get().runtime.output_dir)
    try:
        metrics = run(config, folder)
    except (InputError, MissingMandatoryValue) as error:
        raise SystemExit(f"Error: {str(error).splitlines()[0]}") from None
    if metrics:
        log.info(
            "{model}, gap {gap}: MAE {mae:.4f} {unit}, line {mae_linear:.4f}, AR(2) {mae_ar2:.4f}; "
            "in {folder}".format(**metrics, folder=folder)
        )
    return metrics.get("val_mae")

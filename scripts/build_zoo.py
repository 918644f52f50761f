"""Rebuild the shipped weights, two at a time.

    python scripts/build_zoo.py PHYSIONET [NAME ...]

PHYSIONET is a folder that holds PhysioNet's mitdb, qtdb and nstdb. A second call with the same
--runs folder goes on where the first stopped.
"""

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch

from reservoir_ebm.evaluation.patients import MITDB_TRAIN, QTDB_TRAIN
from reservoir_ebm.zoo import WEIGHTS
from reservoir_ebm.zoo.catalogue import MODELS
from reservoir_ebm.zoo.checkpoint import FORMAT_KEY, read_checkpoint

DEFAULT = [
    "trainer.max_epochs=10",
    "sampler.batches=[2000,100,30]",
    "calibration.gaps=24000",
    "calibration.guided_gaps=4000",
    "calibration.per_strip=20",
]
VARIANT = [
    "data.start_s=300",
    "data.seconds=25",
    "trainer.max_epochs=2",
    "calibration.gaps=1500",
    "calibration.guided_gaps=400",
]
KEPT = (FORMAT_KEY, "state_dict", "hyper_parameters", "pytorch-lightning_version")


def build(physionet: Path, runs: Path, name: str) -> None:
    """Train one model, and ship its best checkpoint without the optimiser's state."""
    overrides = [
        "experiment=zoo",
        f"model={name}",
        f"data.records='{runs / 'records.txt'}'",
        f"noise.records='{physionet / 'nstdb'}'",
        f"hydra.run.dir='{runs / name}'",
        "trainer.enable_progress_bar=false",
        *(DEFAULT if name == "default" else VARIANT),
    ]
    subprocess.run([sys.executable, Path(__file__).with_name("train.py"), *overrides], check=True)
    stored = read_checkpoint(runs / name / "checkpoints" / "best.ckpt")
    torch.save({key: stored[key] for key in KEPT}, WEIGHTS / f"{name}.ckpt")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("physionet", type=Path)
    parser.add_argument("names", nargs="*", metavar="name", help="by default, all")
    parser.add_argument("--runs", type=Path, default=Path("outputs/zoo"))
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    if unknown := set(args.names) - set(MODELS):
        parser.error(f"no such model: {', '.join(unknown)}")
    physionet = args.physionet.resolve()
    records = [physionet / "mitdb" / name for name in MITDB_TRAIN]
    records += [physionet / "qtdb" / name for name in QTDB_TRAIN]
    args.runs.mkdir(parents=True, exist_ok=True)
    (args.runs / "records.txt").write_text("\n".join(map(str, records)), "utf-8")
    with ThreadPoolExecutor(args.jobs) as pool:
        list(pool.map(partial(build, physionet, args.runs), args.names or MODELS))


if __name__ == "__main__":
    main()

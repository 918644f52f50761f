"""Rebuild the shipped weights, two at a time.

    python scripts/build_zoo.py PHYSIONET [NAME ...]

PHYSIONET is a folder that holds nstdb, the databases of `evaluation.patients.TRAINING`, and
loss-patterns/ecg.txt. A second call with the same --runs folder goes on where the first stopped.
The shipped weights are replaced unless --output names another folder.
"""

import argparse
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch

from reservoir_ebm.datasets import Split
from reservoir_ebm.evaluation.patients import TRAINING
from reservoir_ebm.runs.files import BEST, LAST
from reservoir_ebm.runs.migrations import read_record
from reservoir_ebm.training.calibrate import calibrate
from reservoir_ebm.training.launch.settings import load_data
from reservoir_ebm.zoo import WEIGHTS
from reservoir_ebm.zoo.catalogue import MODELS
from reservoir_ebm.zoo.checkpoint import FORMAT_KEY, load_model, read_checkpoint

# The default model learns from Holter ECG first. Trained on all kinds from the start, it filled
# QRS complexes 7% worse.
HOLTER = ["trainer.max_epochs=10", "sampler.batches=[2000,100,30]", "head.contrastive_weight=0"]
ALL_KINDS = [
    "name=default",
    "split.by=record",
    "data.kinds=[ecg,ppg,pressure,respiration,eeg]",
    "data.fs=250",  # for cudb, whose files state none
    "split.shares=[0.73,0.25,0.02]",
    "split.seed=1442",  # validation gets record 208, other ectopic hearts, and every kind
    "optimizer.lr=1e-3",
    "trainer.max_epochs=1",
    "sampler.batches=[6000,30,30]",
]
CALIBRATION = {"gaps": 40000, "guided_gaps": 20000, "per_strip": 20}
VARIANT = [
    "split.shares=[0.73,0.25,0.02]",
    "split.seed=107",
    "data.start_s=300",
    "data.seconds=600",
    "sampler.stride=20000",
    "sampler.episodes=1500",
    "trainer.max_epochs=1",
    "calibration.gaps=2500",
    "calibration.guided_gaps=400",
    "calibration.seconds=130",
    "calibration.per_strip=20",
]
FIRST = ("mitdb", "qtdb")
KEPT = (FORMAT_KEY, "state_dict", "hyper_parameters", "pytorch-lightning_version")


def train(physionet: Path, folder: Path, databases: Iterable[str], overrides: list[str]) -> Path:
    """Returns the run's best checkpoint."""
    listing = folder.with_suffix(".txt")
    paths = (physionet / database / name for database in databases for name in TRAINING[database])
    listing.write_text("\n".join(map(str, paths)), "utf-8")
    common = [
        "experiment=zoo",
        f"data.records='{listing}'",
        f"noise.records='{physionet / 'nstdb'}'",
        f"hydra.run.dir='{folder}'",
        "trainer.enable_progress_bar=false",
    ]
    command = [str(Path(sys.executable).with_name("reservoir-ebm-train")), *common, *overrides]
    subprocess.run(command, check=True)
    return folder / BEST


def first_stage(physionet: Path, runs: Path) -> Path:
    """It learns with no margin. The second stage takes its settings, but the usual margin."""
    stored = read_checkpoint(train(physionet, runs / "holter", FIRST, ["model=default", *HOLTER]))
    del stored["hyper_parameters"]["model"]["head"]["contrastive_weight"]
    torch.save({key: stored[key] for key in KEPT}, path := runs / "holter.ckpt")
    return path


def default_model(physionet: Path, runs: Path, holter: Path | None) -> dict[str, Any]:
    holter = holter or first_stage(physionet, runs)
    losses = f"noise.losses='{physionet / 'loss-patterns' / 'ecg.txt'}'"
    train(physionet, runs / "default", TRAINING, [f"init_from='{holter}'", losses, *ALL_KINDS])
    settings = read_record(runs / "default" / "run.json")["config"]
    segments, noise, _ = load_data(settings)
    validation = Split(**settings["split"]).segments(segments)["val"]
    model = load_model(runs / "default" / LAST)
    calibrate(model, validation, noise, **settings["calibration"] | CALIBRATION)
    stored = read_checkpoint(runs / "default" / LAST)
    return stored | {"state_dict": model.state_dict(prefix="model.")}


def build(physionet: Path, runs: Path, holter: Path | None, output: Path, name: str) -> None:
    """Train one model, and save it without the optimiser's state."""
    if name == "default":
        stored = default_model(physionet, runs, holter)
    else:
        stored = read_checkpoint(train(physionet, runs / name, FIRST, [f"model={name}", *VARIANT]))
    torch.save({key: stored[key] for key in KEPT}, output / f"{name}.ckpt")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("physionet", type=Path)
    parser.add_argument("names", nargs="*", metavar="name", help="by default, all")
    parser.add_argument("--runs", type=Path, default=Path("outputs/zoo"))
    parser.add_argument("--output", type=Path, default=WEIGHTS, help="the folder for the weights")
    parser.add_argument("--holter", type=Path, help="the default model's first stage, if at hand")
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    if unknown := set(args.names) - set(MODELS):
        parser.error(f"no such model: {', '.join(unknown)}")
    for folder in (args.runs, args.output):
        folder.mkdir(parents=True, exist_ok=True)
    one = partial(build, args.physionet.resolve(), args.runs, args.holter, args.output)
    with ThreadPoolExecutor(args.jobs) as pool:
        list(pool.map(one, args.names or MODELS))


if __name__ == "__main__":
    main()

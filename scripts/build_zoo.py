"""Rebuild the shipped weights.

    python scripts/build_zoo.py PHYSIONET [NAME ...]

PHYSIONET is a folder that holds the databases of the model card, and loss-patterns/ecg.txt. A name
is a model's, or `beats` for the detector and the tracker, on which every calibration depends. A
second call with the same --runs folder goes on where the first stopped. The shipped weights are
replaced unless --output names another folder.
"""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from hydra import compose, initialize_config_module
from omegaconf import OmegaConf

from reservoir_ebm.beats import trained
from reservoir_ebm.datasets import Split
from reservoir_ebm.datasets.segments import read_segments
from reservoir_ebm.evaluation.patients import BEATS_TRAINING, TRAINING
from reservoir_ebm.runs.files import BEST, LAST
from reservoir_ebm.training.beats import app
from reservoir_ebm.training.calibrate import calibrate
from reservoir_ebm.training.launch.settings import load_data
from reservoir_ebm.training.launch.start import with_architecture
from reservoir_ebm.zoo import WEIGHTS
from reservoir_ebm.zoo.catalogue import MODELS
from reservoir_ebm.zoo.checkpoint import FORMAT_KEY, load_model, read_checkpoint

# The first stage labels, for the others, the databases that people did not.
DETECTOR_STAGES = (
    ["trainer.max_steps=8000", "data.batch_size=16", "optimizer.lr=2e-3"],
    ["trainer.max_steps=30000", "optimizer.lr=1.5e-3", "seed=1"],
    ["trainer.max_steps=25000", "optimizer.lr=8e-4", "seed=2"],
    ["trainer.max_steps=22000", "optimizer.lr=8e-4", "seed=6"],
)
# The default model learns from Holter ECG first. Trained on all kinds from the start, it filled
# QRS complexes 7% worse.
HOLTER = ["trainer.max_epochs=10", "sampler.batches=[2000,100,30]", "head.contrastive_weight=0"]
ALL_KINDS = [
    "name=default",
    "head=memory",
    "split.by=record",
    "data.kinds=[ecg,ppg,pressure,respiration,eeg]",
    "data.fs=250",  # for cudb, whose files state none
    "split.shares=[0.73,0.25,0.02]",
    "split.seed=1442",  # validation gets record 208, other ectopic hearts, and every kind
    "optimizer.lr=1e-3",
    "trainer.max_epochs=1",
    "sampler.batches=[6000,30,30]",
]
VARIANT = [
    "split.shares=[0.73,0.25,0.02]",
    "split.seed=107",
    "data.start_s=300",
    "data.seconds=600",
    "sampler.stride=20000",
    "sampler.episodes=1500",
    "trainer.max_epochs=1",
]
UNCALIBRATED = ["calibration.gaps=0", "calibration.guided_gaps=0"]
GAPS, VARIANT_GAPS = (32000, 12000), (12000, 2000)  # to calibrate on: alone, and with other leads
FIRST = ("mitdb", "qtdb")
KEPT = (FORMAT_KEY, "state_dict", "hyper_parameters", "pytorch-lightning_version")


def run(command: str, folder: Path, overrides: Iterable[str]) -> None:
    quiet = [f"hydra.run.dir='{folder}'", "trainer.enable_progress_bar=false"]
    subprocess.run([Path(sys.executable).with_name(command), *overrides, *quiet], check=True)


@dataclass(frozen=True)
class Recipe:
    physionet: Path
    runs: Path
    output: Path | None
    calibrate_only: bool

    def beats(self) -> None:
        teacher: list[str] = []
        start = ["+trainer.precision=bf16-mixed"]
        for number, stage in enumerate(DETECTOR_STAGES, 1):
            detector = self._learned(f"detector{number}", [*stage, *teacher, *start])
            teacher = teacher or [f"data.teacher='{detector}'"]
            start = [start[0], f"init_from='{detector}'"]
        rhythm = self._learned("rhythm", ["learn=rhythm", f"data.detector='{detector}'", *teacher])
        for name, path in (("detector", detector), ("rhythm", rhythm)):
            shutil.copy(path, (self.output or trained.WEIGHTS) / f"{name}.ckpt")

    def model(self, name: str) -> None:
        """Train and calibrate one, and save it without the optimiser's state."""
        losses = f"noise.losses='{self.physionet / 'loss-patterns' / 'ecg.txt'}'"
        everything = [*self._data(f"all-{name}", TRAINING), losses, *ALL_KINDS]
        with initialize_config_module("reservoir_ebm.conf", version_base="1.3"):
            settings: Any = OmegaConf.to_container(compose("train", everything), resolve=True)
        segments, noise, _ = load_data(with_architecture(settings, ()))
        validation = Split(**settings["split"]).segments(segments)["val"]
        # Hearts with much atrial ectopy. The detector has seen most of them, but no head has.
        ectopic = [self.physionet / "svdb" / record for record in BEATS_TRAINING["svdb"]]
        validation += read_segments(ectopic, lead="all", seconds=300)
        if name == "default":
            overrides, gaps = everything, GAPS
        else:
            overrides, gaps = [*self._data(name, FIRST), f"model={name}", *VARIANT], VARIANT_GAPS
            validation = [segment for segment in validation if segment.kind.name == "ecg"]
        path = WEIGHTS / f"{name}.ckpt" if self.calibrate_only else self._trained(name, overrides)
        model = load_model(path)
        torch.set_num_threads(1)
        calibrate(
            model, validation, noise, gaps=gaps[0], guided_gaps=gaps[1], seconds=130, per_strip=20
        )
        stored = read_checkpoint(path) | {"state_dict": model.state_dict(prefix="model.")}
        torch.save({key: stored[key] for key in KEPT}, (self.output or WEIGHTS) / f"{name}.ckpt")

    def _learned(self, name: str, overrides: list[str]) -> Path:
        if not (path := self.runs / name / app.WEIGHTS).exists():
            data = f"data.physionet='{self.physionet}'"
            run("reservoir-ebm-train-beats", path.parent, [data, *overrides])
        return path

    def _data(self, name: str, databases: Iterable[str]) -> list[str]:
        paths = (self.physionet / base / record for base in databases for record in TRAINING[base])
        (listing := self.runs / f"{name}.txt").write_text("\n".join(map(str, paths)), "utf-8")
        noise = self.physionet / "nstdb"
        return ["experiment=zoo", f"data.records='{listing}'", f"noise.records='{noise}'"]

    def _trained(self, name: str, overrides: list[str]) -> Path:
        start = [f"init_from='{self._first_stage()}'"] if name == "default" else []
        run("reservoir-ebm-train", self.runs / name, [*overrides, *start, *UNCALIBRATED])
        return self.runs / name / (LAST if start else BEST)

    def _first_stage(self) -> Path:
        """It learns with no margin. The second stage takes its settings, but the usual margin."""
        overrides = [*self._data("holter", FIRST), "model=default", *HOLTER]
        stored = read_checkpoint(self._trained("holter", overrides))
        del stored["hyper_parameters"]["model"]["head"]["contrastive_weight"]
        torch.save({key: stored[key] for key in KEPT}, path := self.runs / "holter.ckpt")
        return path


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("physionet", type=Path)
    parser.add_argument("names", nargs="*", metavar="name", help="by default, all")
    parser.add_argument("--runs", type=Path, default=Path("outputs/zoo"))
    parser.add_argument("--output", type=Path, help="the folder for the weights")
    parser.add_argument("--calibrate-only", action="store_true", help="keep the shipped heads")
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    names = args.names or [*["beats"] * (not args.calibrate_only), *MODELS]
    if unknown := set(names) - {"beats", *MODELS}:
        parser.error(f"no such model: {', '.join(unknown)}")
    for folder in filter(None, (args.runs, args.output)):
        folder.mkdir(parents=True, exist_ok=True)
    recipe = Recipe(args.physionet.resolve(), args.runs, args.output, args.calibrate_only)
    if "beats" in names:
        recipe.beats()
    with ProcessPoolExecutor(args.jobs) as pool:
        list(pool.map(recipe.model, [name for name in names if name != "beats"]))


if __name__ == "__main__":
    main()

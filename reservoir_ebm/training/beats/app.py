"""`reservoir-ebm-train-beats`: the Hydra app that trains the detector or the rhythm's model."""

import logging
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hydra
import torch
from hydra.core.hydra_config import HydraConfig
from hydra.utils import instantiate
from lightning import Trainer, seed_everything
from omegaconf import DictConfig, OmegaConf
from torch.utils.data import DataLoader, Dataset

from reservoir_ebm.beats.detector import Detector
from reservoir_ebm.beats.trained import load
from reservoir_ebm.core.hydra_errors import plain_errors
from reservoir_ebm.training.beats import corpus
from reservoir_ebm.training.beats.chance import Dice
from reservoir_ebm.training.beats.detector_module import DetectorModule, targets_of
from reservoir_ebm.training.beats.examples import HUMAN_PACES, Examples
from reservoir_ebm.training.beats.rhythm_module import RhythmModule, case_of
from reservoir_ebm.training.beats.teaching import taught

log = logging.getLogger(__name__)
STAGES = ("train", "val")
WEIGHTS = "weights.ckpt"


class Drawn(Dataset[Any]):
    """So many items, each of which `make` draws with dice of its own."""

    def __init__(self, make: Callable[[Dice], Any], count: int, *seed: int) -> None:
        self.make, self.count, self.seed = make, count, seed

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Any:
        return self.make(Dice(*self.seed, index))


def load_corpus(data: dict[str, Any]) -> dict[str, Any]:
    """The noise and each stage's sources, by way of the `cache` if one is named."""
    cache = Path(data["cache"]) if data["cache"] else None
    if cache and cache.exists():
        return dict(pickle.loads(cache.read_bytes()))
    physionet = Path(data["physionet"]).expanduser()
    loaded: dict[str, Any] = {stage: list(corpus.sources(physionet, stage)) for stage in STAGES}
    if data["teacher"]:
        teacher = load(Detector, Path(data["teacher"]))
        loaded = {stage: list(taught(sources, teacher)) for stage, sources in loaded.items()}
    loaded["noise"] = corpus.noises(physionet)
    if cache:
        cache.write_bytes(pickle.dumps(loaded))
    return loaded


def loader(settings: dict[str, Any], examples: Examples, stage: str) -> DataLoader[Any]:
    """The detector never sees an example twice. For the rhythm, a fixed set is read once."""
    data, seed = settings["data"], (settings["seed"], 0) if stage == "train" else (0, 1)
    size, batches = data["batch_size"], data[f"{stage}_batches"]
    if settings["learn"] == "detector":
        items = Drawn(
            lambda dice: targets_of(examples(data["frames"], dice), dice), size * batches, *seed
        )
        return DataLoader(items, size, num_workers=data["workers"])
    detector = load(Detector, Path(data["detector"]))
    drawn = (
        examples(data["frames"], Dice(*seed, index), HUMAN_PACES) for index in range(size * batches)
    )
    cases: Any = [case_of(example, detector) for example in drawn]
    return DataLoader(cases, size, shuffle=stage == "train", collate_fn=list)


def train(config: DictConfig) -> None:
    settings: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    folder, data = Path(HydraConfig.get().runtime.output_dir), settings["data"]
    torch.set_num_threads(settings["threads"])
    seed_everything(settings["seed"], verbose=False)
    kind = DetectorModule if settings["learn"] == "detector" else RhythmModule
    module = kind(settings["network"], settings["optimizer"], settings["weights"])
    if settings["init_from"]:
        module.network.load_state_dict(torch.load(settings["init_from"])["state_dict"])
    loaded = load_corpus(data)
    training, validation = [
        loader(settings, Examples(loaded[stage], loaded["noise"], data["shares"]), stage)
        for stage in STAGES
    ]
    loggers = [instantiate(node, save_dir=folder) for node in settings["logger"].values()]
    trainer = Trainer(
        logger=loggers,
        enable_checkpointing=False,
        enable_model_summary=False,
        **settings["trainer"],
    )
    trainer.fit(module, training, validation)
    weights = {name: value.cpu() for name, value in module.network.state_dict().items()}
    torch.save({"options": settings["network"], "state_dict": weights}, folder / WEIGHTS)
    scores = {name: round(float(value), 4) for name, value in trainer.callback_metrics.items()}
    log.info("%s; in %s", scores, folder / WEIGHTS)


def main() -> None:
    with plain_errors():
        hydra.main("pkg://reservoir_ebm.conf", "beats", version_base="1.3")(train)()


if __name__ == "__main__":
    main()

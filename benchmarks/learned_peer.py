"""A learned peer: train PyPOTS's SAITS on our training records, and score it as we score ours.

    pip install pypots
    python benchmarks/learned_peer.py PHYSIONET --minutes 5

PHYSIONET is a folder that holds mitdb and qtdb. The weights are kept in --weights, and a second
call only scores them. PyPOTS's own `fit` hides single samples at random, which teaches a network
nothing about gaps, so its network and loss are given blocks and lost packets instead.
"""

import argparse
import math
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pypots.imputation import SAITS

import reservoir_ebm
from reservoir_ebm.core.arrays import Array
from reservoir_ebm.datasets import masks, read_segments
from reservoir_ebm.evaluation.patients import TRAINING

FS = 120.0
STEPS, FEATURES = 80, 12  # a window of 8 s, folded so that one step of attention holds 0.1 s
WINDOW = STEPS * FEATURES
HOP = WINDOW // 4
BATCH, LEARNING_RATE, WARM_UP = 32, 2e-3, 0.03
PACKET_SHARE, GAP_S = 0.15, (0.08, 3.0)
GAPS_PER_WINDOW, MOST_HIDDEN = 3, 0.3
COLUMNS = ["mae", "vs_linear", "vs_template", "vs_template_low", "vs_template_high", "beat_f1"]


def new_network() -> Any:
    sizes = {"n_layers": 2, "d_model": 64, "n_heads": 4, "d_k": 16, "d_v": 16, "d_ffn": 128}
    return SAITS(STEPS, FEATURES, **sizes, MIT_weight=3, device="cpu", verbose=False)


def resampled(signal: Array, fs: float) -> Array:
    """Read between neighbours, so that no hidden sample reaches further than it must."""
    places = np.arange(0, len(signal) - 1, fs / FS)
    return np.asarray(np.interp(places, np.arange(len(signal)), signal))


def scales(windows: Array) -> tuple[Array, Array]:
    """Each window's level and spread, from the samples that it has."""
    known = np.ma.masked_invalid(windows)
    level, spread = known.mean(1, keepdims=True), known.std(1, keepdims=True)
    return level.filled(0), np.maximum(spread.filled(1), 1e-3)


def folded(windows: Any) -> torch.Tensor:
    return torch.from_numpy(np.float32(windows).reshape(-1, STEPS, FEATURES))


def training_batch(leads: list[Array], rng: np.random.Generator) -> dict[str, torch.Tensor]:
    truth, hidden = np.empty((BATCH, WINDOW)), np.empty((BATCH, WINDOW), bool)
    for row in range(BATCH):
        lead = leads[rng.integers(len(leads))]
        truth[row] = lead[rng.integers(len(lead) - WINDOW) :][:WINDOW]
        length = round(masks.log_uniform(rng, *GAP_S) * FS)
        count = np.clip(int(MOST_HIDDEN * WINDOW / length), 1, GAPS_PER_WINDOW)
        blocks = masks.centred(rng.integers(WINDOW, size=count), length, WINDOW)
        hidden[row] = masks.packets(WINDOW, FS, rng) if rng.random() < PACKET_SHARE else blocks
    measured = ~np.isnan(truth)
    level, spread = scales(np.where(hidden, np.nan, truth))
    truth = np.nan_to_num((truth - level) / spread)
    return {
        "X": folded(truth * ~hidden),
        "missing_mask": folded(measured & ~hidden),
        "X_ori": folded(truth),
        "indicating_mask": folded(measured & hidden),
    }


def train(saits: Any, physionet: Path, minutes: float) -> None:
    """For so many CPU-minutes, over which the learning rate follows half a cosine."""
    paths = [physionet / folder / name for folder in ("mitdb", "qtdb") for name in TRAINING[folder]]
    leads = [resampled(lead.signal, lead.fs) for lead in read_segments(paths, lead="all")]
    optimizer, rng = torch.optim.Adam(saits.model.parameters()), np.random.default_rng(0)
    began, losses = time.process_time(), []
    saits.model.train()
    while (done := (time.process_time() - began) / (60 * minutes)) < 1:
        share = min(done / WARM_UP, (1 + math.cos(math.pi * done)) / 2)
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * share
        terms = saits.model(training_batch(leads, rng), calc_criterion=True)
        optimizer.zero_grad()
        terms["loss"].backward()
        torch.nn.utils.clip_grad_norm_(saits.model.parameters(), 1.0)
        optimizer.step()
        losses.append(terms["MIT_loss"].item())
    tenths = (f"{part.mean():.3f}" for part in np.array_split(losses, 10))
    print(f"{len(losses)} steps. The loss in the gaps, by tenth:", *tenths)


def fill(saits: Any, signal: Array, fs: float) -> Array:
    """Overlapping windows, each trusted most in its middle."""
    lead = np.pad(resampled(signal, fs), (0, HOP), constant_values=np.nan)
    places = np.arange(0, len(lead) - WINDOW + 1, HOP)[:, None] + np.arange(WINDOW)
    level, spread = scales(lead[places])
    filled = saits.impute({"X": folded((lead[places] - level) / spread).numpy()})
    weights = np.broadcast_to(np.hamming(WINDOW), places.shape)
    total = np.bincount(
        places.ravel(), (weights * (level + spread * filled.reshape(places.shape))).ravel()
    )
    joined = total / np.bincount(places.ravel(), weights.ravel())
    return np.asarray(np.interp(np.arange(len(signal)) * FS / fs, np.arange(len(joined)), joined))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("physionet", type=Path)
    parser.add_argument("--minutes", type=float, default=5.0, help="of CPU time for training")
    parser.add_argument("--weights", type=Path, default=Path("outputs/saits.pt"))
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    saits = new_network()
    if args.weights.exists():
        print(f"Scoring the weights in {args.weights}; delete them to train again.")
    else:
        args.weights.parent.mkdir(parents=True, exist_ok=True)
        train(saits, args.physionet, args.minutes)
        torch.save(saits.model.state_dict(), args.weights)
    saits.model.load_state_dict(torch.load(args.weights, weights_only=True))
    table = reservoir_ebm.evaluate(partial(fill, saits), [args.physionet / "mitdb"])
    print(table.set_index("scenario")[COLUMNS].round(3).to_string())


if __name__ == "__main__":
    main()

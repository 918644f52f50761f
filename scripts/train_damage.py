"""Fit the weights of the network that finds damage. It takes a few minutes on one core.

python scripts/train_damage.py DATA

DATA holds PhysioNet's databases and their training listings: see docs/damage.md.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from damage_examples import Examples, Label

from reservoir_ebm.damage.cues import CUES
from reservoir_ebm.damage.network import WEIGHTS, DamageNetwork

BATCH, FRAMES, BETWEEN = 24, 200, 10
# For each label, its weight in the loss, and how well each of the network's contents fits it.
# Records hold damage that no one marked, and to flag a sick heart costs most.
MEANINGS = {
    Label.PRESUMED: (1, [1, 0.3, 0.1, 0.03, 0.03]),
    Label.HEART: (3, [1, 1, 0.5, 0, 0]),
    Label.FIBRILLATING: (3, [0.05, 1, 0, 0, 0]),
    Label.PAUSE: (2, [0.02, 0, 1, 0, 0]),
    Label.LEAD_OFF: (1, [0, 0, 0, 1, 0.1]),
    Label.ARTEFACT: (1.5, [0, 0, 0, 0.1, 1]),
    Label.UNKNOWN: (0, [1, 1, 1, 1, 1]),
    Label.ACCEPTED: (2, [1, 0.1, 0.1, 0.01, 0.01]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--examples", type=int, default=13_000)
    parser.add_argument("--steps", type=int, default=8_000)
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    args = parser.parse_args()
    torch.manual_seed(0)
    examples, parts = Examples(args.data, seed=0), []
    for _ in range(args.examples):
        own, named = examples.one()
        parts.append((own.astype(np.float16), named.astype(np.int8)))
        parts.append(
            (np.zeros((BETWEEN, CUES), np.float16), np.full(BETWEEN, Label.UNKNOWN, np.int8))
        )
    cues, labels = (torch.from_numpy(np.concatenate(each)) for each in zip(*parts, strict=True))
    del examples, parts
    weights, fits = (torch.tensor(each) for each in zip(*MEANINGS.values(), strict=True))

    network, mean = DamageNetwork(), 0.0
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, args.steps, pct_start=0.1)
    for step in range(args.steps):
        at = torch.randint(len(cues) - FRAMES, (BATCH, 1)) + torch.arange(FRAMES)
        label = labels[at].long()
        likelihood = (network(cues[at].float()).exp() * fits[label]).sum(-1)
        loss = -(weights[label] * (likelihood + 1e-8).log()).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        mean += 0.01 * (loss.item() - mean)
        if step % 500 == 0:
            print(f"step {step}: loss {mean:.3f}", flush=True)
    torch.save(dict(network.state_dict()), args.output)


if __name__ == "__main__":
    main()

"""Two threads against one, on a long recording. This is wall time: use an idle machine."""

import time

import torch
from cases.inputs import recording

from reservoir_ebm import load

HOURS, ROUNDS = 6, 3


def main() -> None:
    given, model = recording(HOURS * 3600, leads=1), load()
    best = dict.fromkeys((1, 2), float("inf"))
    for count in [*best] * ROUNDS:
        torch.set_num_threads(count)
        began = time.perf_counter()
        model.impute(given)
        best[count] = min(best[count], time.perf_counter() - began)
    print(f"One thread {best[1]:.2f} s, two {best[2]:.2f} s: {best[1] / best[2]:.2f}×")


if __name__ == "__main__":
    main()

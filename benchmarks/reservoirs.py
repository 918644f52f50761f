"""Time the compiled ESN and LSM beside reservoirpy and batched PyTorch and snntorch loops."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
import reservoirpy.nodes
import scipy.signal
import scipy.sparse
import sleepecg
import torch
from threadpoolctl import threadpool_limits

from reservoir_ebm.reservoirs import EchoStateNetwork, LiquidStateMachine
from reservoir_ebm.reservoirs.kernels import simd
from reservoir_ebm.reservoirs.kernels.arrays import zeros
from reservoir_ebm.reservoirs.kernels.runtime import WIDTH


def cpu_seconds(jobs: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each job's least CPU time. They take turns, so that a busy spell slows them all."""
    best = dict.fromkeys(jobs, np.inf)
    for _ in range(rounds):
        for name, job in jobs.items():
            until = time.process_time() + 0.1
            while (start := time.process_time()) < until:
                job()
                best[name] = min(best[name], time.process_time() - start)
    return best


def ecg_windows(sequences: int, steps: int) -> torch.Tensor:
    """(sequences, steps, 1) of the embedded ECG, z-scored at 100 Hz, repeated as needed."""
    signal, fs = sleepecg.get_toy_ecg()
    signal = scipy.signal.resample_poly(signal, 100, int(fs))
    signal = (signal - signal.mean()) / signal.std()
    return torch.from_numpy(np.resize(signal, (sequences, steps, 1))).float()


def reservoirpy_twin(esn: EchoStateNetwork) -> reservoirpy.nodes.Reservoir:
    """The same network in reservoirpy, sparse and in float64 as its own are."""
    return reservoirpy.nodes.Reservoir(
        W=scipy.sparse.csr_array(esn.recurrent_matrix().double().numpy()),
        Win=esn.input_weights.double().numpy(),
        lr=float(esn.leak[0]),
    )


@numba.njit
def _sweeps(values: Any, count: int) -> None:
    """Eight independent sums, each term of which is one load from the nearest cache."""
    a = b = c = d = e = f = g = h = weight = simd.load(values, 0, WIDTH)
    for _ in range(count):
        for at in range(0, len(values), 8 * WIDTH):
            a = a + weight * simd.load(values, at, WIDTH)
            b = b + weight * simd.load(values, at + WIDTH, WIDTH)
            c = c + weight * simd.load(values, at + 2 * WIDTH, WIDTH)
            d = d + weight * simd.load(values, at + 3 * WIDTH, WIDTH)
            e = e + weight * simd.load(values, at + 4 * WIDTH, WIDTH)
            f = f + weight * simd.load(values, at + 5 * WIDTH, WIDTH)
            g = g + weight * simd.load(values, at + 6 * WIDTH, WIDTH)
            h = h + weight * simd.load(values, at + 7 * WIDTH, WIDTH)
    simd.store(values, 0, a + b + c + d + e + f + g + h)


def peak_links(rounds: int) -> float:
    """The most loads with a multiply-add that a core does in a second: one for each connection."""
    values, count = zeros([256 * WIDTH], np.float32), 20_000
    _sweeps(values, 1)
    return len(values) * count / cpu_seconds({"": lambda: _sweeps(values, count)}, rounds)[""]


def kernels(args: argparse.Namespace) -> None:
    torch.set_num_threads(1)
    peak = peak_links(args.rounds)
    rows = [
        "| Units | Sequences × steps | Limit | ESN "
        "| reservoirpy | PyTorch loop | LSM | snntorch loop |",
        "|---:" * 8 + "|",
    ]
    for units in args.units:
        esn, lsm = EchoStateNetwork(units=units), LiquidStateMachine(units=units)
        twin = reservoirpy_twin(esn)
        for sequences in args.sequences:
            steps = max(args.steps // sequences, 1)
            drive = ecg_windows(sequences, steps)
            # The peers cost the same at every step, so they get a share: about a second's worth.
            short = drive[:, : min(4096, 2**20 // units, max(steps * 256 // units, 1))]
            few = drive.double().numpy()[: max(1024 // units, 1), : 2**20 // units]
            work: dict[str, Any] = {"esn": drive, "lsm": drive, "peer": few}
            work |= {"torch": short, "snntorch": short}
            runs: dict[str, Callable[..., object]] = {
                "esn": esn,
                "lsm": lsm,
                "torch": esn.reference,
                "snntorch": lsm.reference,
                "peer": twin.run,
            }
            for name, run in runs.items():
                run(work[name][:1, :8])  # compiling and importing are not timed
            with threadpool_limits(1):
                jobs: dict[str, Callable[[], object]] = {
                    name: partial(run, work[name]) for name, run in runs.items()
                }
                seconds = cpu_seconds(jobs, args.rounds)
            speed = {name: np.prod(work[name].shape) / seconds[name] / 1e6 for name in runs}
            cells = [str(units), f"{sequences} × {steps}", f"{peak / len(esn.edges) / 1e6:.3g}"]
            for ours, peers in [("esn", ["peer", "torch"]), ("lsm", ["snntorch"])]:
                cells.append(f"{speed[ours]:.3g}")
                cells += [f"{speed[p]:.2g} ({speed[ours] / speed[p]:.0f}×)" for p in peers]
            rows.append(f"| {' | '.join(cells)} |")
    print("Million steps per CPU second on one thread; in brackets, how many times faster we are.")
    print("\n".join(rows))


def positive(text: str) -> int:
    """A whole number above zero, from the command line."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not above zero")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=positive, nargs="+", default=[256, 512, 1024, 2048])
    parser.add_argument("--sequences", type=positive, nargs="+", default=[1, 64])
    parser.add_argument("--steps", type=positive, default=65_536, help="in all sequences together")
    parser.add_argument("--rounds", type=positive, default=3, help="the best round counts")
    kernels(parser.parse_args())


if __name__ == "__main__":
    main()

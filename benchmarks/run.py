"""Time every feature on a small input and on ten times as much, and print tables in Markdown.

    python benchmarks/run.py                      # every group but `long`
    python benchmarks/run.py fill read/edf        # a group, and one case
    python benchmarks/run.py --against ../other   # and the same in another checkout, with its .venv

Each case has a process of its own, on one thread. Needs the `dev` extra, and Linux or macOS.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from itertools import groupby
from pathlib import Path

from cases import CASES
from measure import Case, Cost

THREADS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "POLARS_MAX_THREADS",
)
ON_REQUEST = "long"
HEADINGS = ["CPU s", "At ten times the size", "Peak GiB", "Our speed over a peer's"]

Costs = dict[str, list[Cost]]  # of "ours" and of each peer, at each size


def measured(case: Case, python: Path | str, *options: str) -> Costs:
    """Nothing if the case fails, as it does in a checkout that lacks the feature."""
    settings = os.environ | dict.fromkeys(THREADS, "1")
    settings.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    worker = Path(__file__).resolve().with_name("worker.py")
    with tempfile.TemporaryDirectory() as folder:
        command = [python, worker, case.name, *options]
        done = subprocess.run(command, env=settings, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            cause = done.stderr.strip().splitlines()[-3:]
            print(f"{case.name} failed under {python}:", *cause, sep="\n  ", file=sys.stderr)
            return {}
    costs = json.loads(done.stdout.splitlines()[-1])
    return {name: [Cost(*cost) for cost in each] for name, each in costs.items()}


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:#.2g}"


def speeds(ours: list[Cost], theirs: list[Cost]) -> str:
    """How many times as fast we are, at each size."""
    return ", ".join(f"{figure(b.cpu_s / a.cpu_s)}×" for a, b in zip(ours, theirs, strict=True))


def cells(case: Case, against: Path | None) -> list[str]:
    peers = measured(case, sys.executable)
    if not (ours := peers.pop("ours", None)):
        return [case.title, "failed"]
    small, large = ours[0], ours[-1]
    growth = f"{figure(large.cpu_s)} ({figure(large.cpu_s / small.cpu_s)}×)" if ours[1:] else ""
    beside = "; ".join(f"{name} {speeds(ours, theirs)}" for name, theirs in peers.items())
    row = [case.title, figure(small.cpu_s), growth, f"{large.peak_gib:.2f}", beside]
    if against:
        theirs = measured(case, against / ".venv/bin/python", "--no-peers").get("ours")
        row.append(speeds(ours, theirs) if theirs else "")
    return row


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"The cases: {', '.join(CASES)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="of a group, or group/case")
    parser.add_argument("--against", type=lambda text: Path(text).resolve(), metavar="CHECKOUT")
    args = parser.parse_args()
    groups = {case.group for case in CASES.values()}
    names = set(args.names) or groups - {ON_REQUEST}
    if unknown := names - groups - set(CASES):
        parser.error(f"there is no group or case {', '.join(unknown)}; --help lists them")
    if args.against and not (args.against / ".venv/bin/python").exists():
        parser.error(f"{args.against} has no .venv; run `make install` there")
    headings = HEADINGS + ["Over the other checkout's"] * bool(args.against)
    chosen = [case for case in CASES.values() if {case.name, case.group} & names]
    for group, cases in groupby(chosen, lambda case: case.group):
        print(f"| `{group}` | {' | '.join(headings)} |")
        print("|---|---:|---:|---:|---|" + "---|" * bool(args.against))
        for case in cases:
            print(f"| {' | '.join(cells(case, args.against))} |", flush=True)
        print()


if __name__ == "__main__":
    main()

"""Measure one case in the working folder, with whichever `reservoir_ebm` this Python has."""

import json
import sys
from contextlib import chdir, suppress
from pathlib import Path

from cases import CASES
from measure import Cost, Works, cost


def main(name: str, *options: str) -> None:
    prepared: dict[str, Works] = {}
    costs: dict[str, list[Cost]] = {"ours": []}
    for scale in CASES[name].scales:
        Path(folder := str(scale)).mkdir()
        with chdir(folder):
            prepared[folder] = CASES[name].prepare(scale)
            costs["ours"].append(cost(prepared[folder].pop("ours"), warm=scale > 1))
    for folder, peers in prepared.items():  # last, so that their memory is not taken for ours
        for peer, work in () if "--no-peers" in options else peers.items():
            with chdir(folder), suppress(ModuleNotFoundError):
                spent = cost(work, warm=peer in costs)
                costs.setdefault(peer, []).append(spent)
    print(json.dumps(costs))


if __name__ == "__main__":
    main(*sys.argv[1:])

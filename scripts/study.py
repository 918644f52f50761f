"""Repeat the ECG paper's study: six variants by three gaps, then its tables and figures.

    python scripts/study.py [--records FOLDER] [OVERRIDE ...]

FOLDER holds the paper's four people, somewhere under it: PhysioNet's nsrdb, or their excerpts in
qtdb. Without it they are fetched from PhysioNet, and failing that the embedded ECG is used. Each
OVERRIDE goes to reservoir-ebm-train. A second call goes on where the first stopped.
"""

import argparse
import json
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from reservoir_ebm.datasets import nsrdb
from reservoir_ebm.errors import InputError
from reservoir_ebm.runs.settings import by_key
from reservoir_ebm.training.launch.isolation import INTERRUPTED
from reservoir_ebm.zoo.catalogue import MODELS

VARIANTS = [name for name in MODELS if name != "default"]
GRID = {"experiment": "paper", "model": ",".join(VARIANTS), "gap": "10,20,50"}
NSRDB = yaml.safe_load((files("reservoir_ebm.conf") / "data" / "nsrdb.yaml").read_bytes())
EMBEDDED = (
    "NOTE: this study uses the embedded ECG, five minutes of one person, and NOT the paper's "
    "records.\nFor those, connect to PhysioNet, or give a copy: make study RECORDS=FOLDER"
)


def in_folder(folder: Path) -> list[Path]:
    """The whole records if they are all there, or else the QT Database's excerpts of them."""
    headers = {path.stem: path for path in folder.expanduser().resolve().rglob("*.hea")}
    for prefix in ("", "sel"):
        names = [f"{prefix}{record}" for record in NSRDB["records"]]
        if all(name in headers for name in names):
            return [headers[name].with_suffix("") for name in names]
    wanted = ", ".join(map(str, NSRDB["records"]))
    sys.exit(f"Error: {folder} does not hold the records {wanted}, of nsrdb or (as sel...) of qtdb")


def choose_data(folder: Path | None, overrides: dict[str, str]) -> tuple[str, dict[str, str]]:
    """A name for the data, and the overrides that pick them."""
    if folder:
        records = in_folder(folder)
        name = "qtdb" if records[0].name.startswith("sel") else "records"
        listed = json.dumps(list(map(str, records)), ensure_ascii=False)
        return name, {"data": "wfdb", "data.records": listed}
    source: dict[str, Any] = {
        key: overrides.get(f"data.{key}", NSRDB[key]) for key in ("url", "cache")
    }
    try:
        nsrdb(records=NSRDB["records"], seconds=NSRDB["seconds"], **source)
    except InputError as error:
        print(f"{str(error).partition(' Use data=')[0]}\n{EMBEDDED}", file=sys.stderr)
        for key in source:
            overrides.pop(f"data.{key}", None)
        return "embedded", {"data": "demo"}
    return "nsrdb", {"data": "nsrdb"}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("overrides", nargs="*", metavar="OVERRIDE")
    parser.add_argument("--records", type=Path, metavar="FOLDER")
    parser.add_argument("--output", type=Path, default=Path("outputs/study"))
    args = parser.parse_args()
    given = {key: value for key, _, value in (line.partition("=") for line in args.overrides)}
    if "data" in by_key(args.overrides):
        parser.error("the study picks its data; for other data, use reservoir-ebm-train -m")
    name, data = choose_data(args.records, given)
    settings = GRID | data | given
    folder = args.output / f"{settings['experiment']}-{name}"
    lines = [f"{key}={value}" for key, value in settings.items()]
    train, report = (
        Path(sys.executable).with_name(name) for name in ("reservoir-ebm-train", "reservoir-ebm")
    )
    status = subprocess.call([train, "-m", *lines, f"hydra.sweep.dir='{folder}'"])
    status = subprocess.call([report, "report", folder]) or status
    if name == "embedded":
        print(EMBEDDED, file=sys.stderr)
    sys.exit(status)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:  # the command that was running has said how to go on
        sys.exit(INTERRUPTED)

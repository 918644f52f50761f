"""What a run read and made, so that the next can skip it, or replace what is its own."""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from reservoir_ebm.core.atomic import atomic
from reservoir_ebm.recordings.staging import Staging
from reservoir_ebm.reports.cohort import Row

Stamps = dict[str, list[int]]  # by a file's full path, its size and time; empty if it is not there


@dataclass(frozen=True)
class Receipt:
    """It is written before the results are moved in, so no kill leaves a result without one."""

    settings: str = ""
    inputs: Stamps = field(default_factory=dict)
    made: Stamps = field(default_factory=dict)
    made_before: Stamps = field(default_factory=dict)
    rows: Sequence[Row] = ()

    @classmethod
    def read(cls, folder: Path | None, name: Path | str) -> "Receipt":
        """An empty one, if there is none."""
        if folder:
            with suppress(OSError, ValueError, TypeError):
                return cls(**json.loads(_file(folder, name).read_bytes()))
        return cls()

    def write(self, folder: Path | None, name: Path | str) -> None:
        if folder:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            with atomic(_file(folder, name)) as part:
                part.write_text(json.dumps(vars(self)), "utf-8")

    def intact(self) -> set[Path]:
        """The results that nobody has changed."""
        pairs = (*self.made.items(), *self.made_before.items())
        return {Path(path) for path, stamp in pairs if _stamp(Path(path)) == stamp}

    def followed_by(
        self, settings: str, inputs: Stamps, staging: Staging, rows: Sequence[Row]
    ) -> "Receipt":
        made = {os.path.realpath(place): _stamp(new) for new, place in staging.moves()}
        return Receipt(settings, inputs, made, stamps(self.intact()), rows)


def stamps(paths: Iterable[Path]) -> Stamps:
    return {os.path.realpath(path): _stamp(path) for path in paths}


def _stamp(path: Path) -> list[int]:
    with suppress(OSError):
        return [path.stat().st_size, path.stat().st_mtime_ns]
    return []


def _file(folder: Path, name: Path | str) -> Path:
    """A link has another receipt than its target, since it has another result."""
    key = name.parent.resolve() / name.name if isinstance(name, Path) else name
    return folder / f"{hashlib.sha256(os.fsencode(key)).hexdigest()[:24]}.json"

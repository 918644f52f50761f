"""What `impute` is to read, and where each result goes."""

from dataclasses import dataclass
from pathlib import Path

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.folders import survey
from reservoir_ebm.recordings.formats import WRITTEN, locate, result_name

STDOUT = Path("-")


@dataclass(frozen=True)
class Job:
    path: Path
    out: Path
    json: Path | None
    html: Path | None
    refusal: str = ""  # why it may not write there

    def __fspath__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class Plan:
    jobs: list[Job]
    folder: Path | None = None  # of the results, if several were asked for, or a folder
    others: tuple[Path, ...] = ()  # the files in the folders that are no recordings


def plan(inputs: list[Path], out: str, json: Path | None, html: Path | None) -> Plan:
    """One job a recording. Those in a folder keep their names, formats and subfolders."""
    folder = Path(out).expanduser()
    if not are_several(inputs):
        into_folder = out.endswith(("/", "\\")) or folder.is_dir()
        return Plan(
            [Job(inputs[0], folder / _name(inputs[0]) if into_folder else folder, json, html)]
        )
    if folder.is_file() or (folder.suffix.lower() in WRITTEN and not folder.is_dir()):
        raise InputError(f"with several recordings, -o names a folder, and {folder} is a file.")
    if json == STDOUT:
        raise InputError("with several recordings, --json names a folder or a file, not -.")
    if any(_is_folder(given) and given.resolve() == folder.resolve() for given in inputs):
        raise InputError(
            f"{folder} holds the inputs, which are never overwritten. Give -o another folder."
        )
    places, others = gather(inputs, folder)
    jobs = [
        Job(path, folder / place, _report(json, place, ".json"), _report(html, place, ".html"))
        for path, place in places.items()
    ]
    return Plan(jobs, folder, tuple(others))


def are_several(inputs: list[Path]) -> bool:
    return len(inputs) > 1 or _is_folder(inputs[0])


def gather(inputs: list[Path], results: Path | None = None) -> tuple[dict[Path, Path], list[Path]]:
    """Each recording with the relative name of its result, and the folders' other files.

    The `results` of an earlier run are no inputs, though they lie in one of the folders.
    """
    places: dict[Path, Path] = {}
    others: list[Path] = []
    for given in inputs:
        if not _is_folder(given):
            places[_main_file(given)] = Path(_name(given))
            continue
        earlier = None
        if results and results.resolve().is_relative_to(given.resolve()):
            earlier = given / results.resolve().relative_to(given.resolve())
        found, rest = (
            [path for path in paths if not (earlier and path.is_relative_to(earlier))]
            for paths in survey(given)
        )
        places |= {path: path.relative_to(given).with_name(result_name(path)) for path in found}
        others += rest
    if not places:
        raise InputError(f"{inputs[0]} holds no recording in a format that can be read.")
    return places, others


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not Path(f"{path}.hea").is_file()


def _main_file(path: Path) -> Path:
    try:
        return locate(path)
    except InputError:  # reported when its turn comes
        return path


def _name(path: Path) -> str:
    return result_name(_main_file(path))


def _report(given: Path | None, place: Path, suffix: str) -> Path | None:
    """`reports` -> `reports/night.edf.json`, and `gaps.json` -> `gaps.night.edf.json`."""
    if given is None:
        return None
    if given.suffix.lower() == suffix:
        return given.with_name(".".join([given.stem, *place.parts]) + suffix)
    return given / f"{place}{suffix}"

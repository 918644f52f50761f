"""What `impute` is to read, and where each result goes."""

from dataclasses import dataclass
from pathlib import Path

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings import find_recordings
from reservoir_ebm.recordings.formats import WRITTEN, locate

STDOUT = Path("-")


@dataclass(frozen=True)
class Job:
    path: Path
    out: Path
    json: Path | None
    html: Path | None


def plan(inputs: list[Path], out: str, json: Path | None, html: Path | None) -> list[Job]:
    """One job a recording. Those in a folder keep their names, formats and subfolders."""
    folder = Path(out).expanduser()
    several = len(inputs) > 1 or _is_folder(inputs[0])
    if not several:
        into_folder = out.endswith(("/", "\\")) or folder.is_dir()
        return [Job(inputs[0], folder / _name(inputs[0]) if into_folder else folder, json, html)]
    if folder.is_file() or (folder.suffix.lower() in WRITTEN and not folder.is_dir()):
        raise InputError(f"with several recordings, -o names a folder, and {folder} is a file.")
    if json == STDOUT:
        raise InputError("with several recordings, --json names a folder or a file, not -.")
    places: dict[Path, Path] = {}
    for given in inputs:
        if not _is_folder(given):
            places[_main_file(given)] = Path(_name(given))
            continue
        if given.resolve() == folder.resolve():
            raise InputError(
                f"{folder} holds the inputs, which are never overwritten. Give -o another folder."
            )
        nested = folder.resolve().is_relative_to(given.resolve())  # results of an earlier run
        for path in find_recordings(given):
            if not (nested and path.resolve().is_relative_to(folder.resolve())):
                places[path] = path.relative_to(given)
    if not places:
        raise InputError(f"{inputs[0]} holds no recording: no {', '.join(WRITTEN)} file.")
    return [
        Job(path, folder / place, _report(json, place, ".json"), _report(html, place, ".html"))
        for path, place in places.items()
    ]


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not Path(f"{path}.hea").is_file()


def _main_file(path: Path) -> Path:
    try:
        return locate(path)[0]
    except InputError:  # reported when its turn comes
        return path


def _name(path: Path) -> str:
    """The name of a recording's result: its own, with an extension that can be written."""
    main = _main_file(path)
    if main.suffix.lower() in WRITTEN:
        return main.name
    return main.name + (".edf" if main.suffix.lower() == ".rec" else ".csv")


def _report(given: Path | None, place: Path, suffix: str) -> Path | None:
    """`reports` -> `reports/night.edf.json`, and `gaps.json` -> `gaps.night.edf.json`."""
    if given is None:
        return None
    if given.suffix.lower() == suffix:
        return given.with_name(".".join([given.stem, *place.parts]) + suffix)
    return given / f"{place}{suffix}"

"""What a result depends on beside its settings: the release, the data, and the user's own code."""

import ast
import hashlib
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.metadata import version
from importlib.util import find_spec, resolve_name
from pathlib import Path

import numpy as np

from reservoir_ebm.datasets import Noise, Segment

VERSION = version("reservoir-ebm")
DIGITS = 12  # of a fingerprint
LIBRARIES = ("reservoir_ebm", "torch", "lightning")  # whose classes are not the user's
INSTALLED = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]


def provenance(segments: Iterable[Segment], noise: Noise, targets: Iterable[str]) -> dict[str, str]:
    """`targets` are the dotted names of the classes that the run is built from."""
    return {
        "version": VERSION,
        "data": data_fingerprint(segments, noise),
        "code": code_fingerprint(targets),
    }


def data_fingerprint(segments: Iterable[Segment], noise: Noise) -> str:
    """Of the samples as the run meets them, so a file may be copied or saved again."""
    parts: list[tuple[np.ndarray, list[str | float]]] = [
        (each.leads, [each.name, each.patient, each.unit, float(each.fs), float(each.start_s)])
        for each in segments
    ]
    parts += [(track, [float(fs)]) for track, fs in noise.tracks]
    digest = hashlib.sha256()
    for samples, about in parts:
        digest.update(repr([samples.shape, *map(str, about)]).encode())
        digest.update(np.where(np.isnan(samples), np.nan, samples).astype("<f8").tobytes())
    return digest.hexdigest()[:DIGITS]


def code_fingerprint(targets: Iterable[str]) -> str:
    """Of the modules that define the user's targets, and of the user's modules that those import.

    Comments and layout do not count. It is empty if the user brought no code.
    """
    waiting = [name for target in targets for name in _with_parents(target)]
    own = {name.partition(".")[0] for name in waiting}
    sources: dict[str, str] = {}
    seen = set()
    while waiting:
        name = waiting.pop(0)
        package = name.partition(".")[0]
        if name in seen or package in LIBRARIES:
            continue
        seen.add(name)
        if not (package in own or _is_local(package)) or not (spec := _source_of(name)):
            continue
        tree = ast.parse(Path(str(spec.origin)).read_bytes(), str(spec.origin))
        sources[name] = ast.unparse(tree)
        waiting += [each for full in _imports(tree, spec) for each in _with_parents(full)]
    digest = hashlib.sha256(repr(sorted(sources.items())).encode())
    return digest.hexdigest()[:DIGITS] if sources else ""


def _with_parents(name: str) -> list[str]:
    words = name.split(".")
    return [".".join(words[: at + 1]) for at in range(len(words))]


def _find(name: str) -> ModuleSpec | None:
    with suppress(ImportError, AttributeError, ValueError):  # it names something inside a module
        return find_spec(name)
    return None


def _source_of(name: str) -> ModuleSpec | None:
    spec = _find(name)
    return spec if spec and str(spec.origin).endswith(".py") else None


def _is_local(package: str) -> bool:
    """Whether a package lies outside the folders of Python itself and of what pip installed."""
    if not (spec := _find(package)):
        return False
    place = Path(next(iter(spec.submodule_search_locations or [str(spec.origin)])))
    return "site-packages" not in place.parts and not any(map(place.is_relative_to, INSTALLED))


def _imports(tree: ast.AST, spec: ModuleSpec) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (spec.parent or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), spec.parent)
            yield from (f"{base}.{alias.name}" for alias in node.names)

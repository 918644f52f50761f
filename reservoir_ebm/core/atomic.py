"""Writing a file so that it is whole or absent."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A place to write to, which becomes `path` if the block ends well.

    Its name ends as `path` does, since some writers add a suffix that they miss, and is its own,
    so that several processes may write at once.
    """
    part = path.with_name(f".{uuid4().hex[:8]}.{path.name}")
    try:
        yield part
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)

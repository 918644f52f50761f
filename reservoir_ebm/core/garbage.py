"""Python's cycle collector, in a command that imports PyTorch."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

NEW_OBJECTS = 100_000  # between two collections, where Python's own limit is 700 or 2,000


@contextmanager
def rare_collections() -> Iterator[None]:
    """Around a whole command.

    Imports make half a million objects that never become garbage. Walking them again and again,
    and once more at exit, would take a third of a short command's time.
    """
    usual = gc.get_threshold()
    gc.set_threshold(NEW_OBJECTS)
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.set_threshold(*usual)

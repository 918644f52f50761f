"""Ctrl-C, which numba's and pandas' compiled code turn into errors of their own."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

STOPS = [n for n in signal.Signals if n.name in ("SIGINT", "SIGTERM", "SIGHUP")]


@contextmanager
def interruptible() -> Iterator[None]:
    """After Ctrl-C, SIGTERM or a hang-up, any error from the block is a `KeyboardInterrupt`."""
    received = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        if number == signal.SIGINT or len(received) == 1:  # a hang-up comes twice: let it clean up
            raise KeyboardInterrupt

    heeded = [n for n in STOPS if signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, stop) for number in heeded}
    try:
        yield
    except Exception as error:
        if received:
            raise KeyboardInterrupt from error
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

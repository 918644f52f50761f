"""From columns to lines of text, with no Python object for each number."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.spans import chunks

Texts = NDArray[np.bytes_] | list[bytes]  # a column's cells; a list where some may be very long

BLOCK_BYTES = 1 << 20
EXACT_DIGITS = 15  # a decimal of no more is the shortest text of its float
LEAST_PLAIN = 1e-4  # `repr` gives a smaller number an exponent


def lines(columns: Sequence[Texts], separator: str) -> Iterator[bytes]:
    """A block at a time. Cells are laid out at full width, and then their padding is dropped."""
    widths = [max(map(len, c)) if isinstance(c, list) else c.itemsize for c in columns]
    line = np.dtype([("", f"S{max(size, 1)}") for width in widths for size in (width, 1)])
    names = line.names or ()
    for rows in chunks(len(columns[0]), size=BLOCK_BYTES // line.itemsize + 1):
        block = np.empty(rows.stop - rows.start, line)
        for name, end, column in zip(names[::2], names[1::2], columns, strict=True):
            block[name], block[end] = column[rows], "\n" if end == names[-1] else separator
        yield block.tobytes().translate(None, b"\0")


def numbers(values: Array) -> NDArray[np.bytes_]:
    """The shortest text that reads back as the same float. A signal repeats few values."""
    at, bits = pd.factorize(values.view(np.int64))
    distinct = bits.view(np.float64).tolist()
    return np.array([repr(v).removesuffix(".0") if v == v else "" for v in distinct], "S").take(at)


def times(values: Array) -> NDArray[np.bytes_]:
    """As `repr` gives them. Each is its own, but whole seconds and their fractions repeat."""
    places = EXACT_DIGITS - len(f"{values.max():.0f}")
    ticks = np.rint(values * 10.0**places)
    plain = ~np.signbit(values) & ((values >= LEAST_PLAIN) | (values == 0))
    if places < 0 or not np.all(plain & np.isfinite(values) & (ticks / 10.0**places == values)):
        return np.array(list(map(repr, values.tolist())), "S")
    parts = np.divmod(ticks.astype(np.int64), 10**places)
    (whole_at, wholes), (fraction_at, fractions) = map(pd.factorize, parts)
    before = np.array([f"{n}." for n in wholes.tolist()], "S")
    after = np.array([f"{n:0{places}}".rstrip("0") or "0" for n in fractions.tolist()], "S")
    return np.strings.add(before.take(whole_at), after.take(fraction_at))

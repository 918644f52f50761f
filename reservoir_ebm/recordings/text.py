"""From bytes to text, and from text to the ASCII that headers hold."""

from pathlib import Path
from typing import TextIO

import charset_normalizer
from anyascii import anyascii

# Tables and headers have too few letters to tell more code pages apart by.
ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
HEAD_BYTES = 1 << 23


def encoding_of(content: bytes) -> str:
    match = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=1.0).best()
    assert match is not None  # any bytes are Latin-1
    return match.encoding


def open_text(path: Path) -> TextIO:
    with path.open("rb") as file:
        encoding = encoding_of(file.read(HEAD_BYTES))
    return path.open(encoding=encoding, errors="replace")


def to_ascii(text: str) -> str:
    """`"Dérivation [°C]"` -> `"Derivation [degC]"`, on one line."""
    plain = anyascii(text.replace("μ", "u"))  # as a Greek letter it would be m, and μV mV
    return "".join(letter if letter.isprintable() else " " for letter in plain).strip()

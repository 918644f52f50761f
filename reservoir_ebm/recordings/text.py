"""From bytes to text, and from text to the ASCII that headers hold."""

import math
from io import TextIOWrapper
from pathlib import Path
from typing import BinaryIO, TextIO

import charset_normalizer
from anyascii import anyascii

from reservoir_ebm.recordings.contents import Channel
from reservoir_ebm.signals.units import standard_unit

# Tables and headers have too few letters to tell more code pages apart by.
ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
HEAD_BYTES = 1 << 23


def encoding_of(content: bytes) -> str:
    match = charset_normalizer.from_bytes(
        content, cp_isolation=ENCODINGS, threshold=math.inf
    ).best()
    assert match is not None  # any bytes are Latin-1
    return match.encoding


def open_text(file: Path | BinaryIO) -> TextIO:
    binary = file.open("rb") if isinstance(file, Path) else file
    encoding = encoding_of(binary.read(HEAD_BYTES))
    binary.seek(0)
    return TextIOWrapper(binary, encoding, errors="replace")


def to_ascii(text: str) -> str:
    """`"Dérivation [°C]"` -> `"Derivation [degC]"`, on one line."""
    plain = anyascii(text.replace("μ", "u"))  # as a Greek letter it would be m, and μV mV
    return "".join(letter if letter.isprintable() else " " for letter in plain).strip()


def decode(content: bytes) -> str:
    return content.decode(encoding_of(content))


def respelling_notes(channel: Channel, name: str, unit: str) -> list[str]:
    """What is lost where a header holds this name and unit for the channel."""
    notes = [f"the full name of {channel.name}, which is now {name!r}"] * (name != channel.name)
    if standard_unit(unit) != standard_unit(channel.unit):
        notes.append(f"the full unit {channel.unit} of {channel.name}, which is now {unit!r}")
    return notes

"""From bytes to text, and from text to the ASCII that headers hold."""

from io import TextIOWrapper
from pathlib import Path
from typing import BinaryIO, TextIO

from anyascii import anyascii

from reservoir_ebm.recordings.contents import Channel
from reservoir_ebm.signals.units import standard_unit

# Tried in turn, unless there is a byte order mark. A table has too few letters for a guess.
ENCODINGS = ["utf-8", "cp1252", "latin-1"]
HEAD_BYTES = 1 << 23


def encoding_of(content: bytes) -> str:
    from bs4 import UnicodeDammit  # slow to import, and a binary file holds no text

    # Given nothing, it would log that it failed.
    return str(UnicodeDammit(content or b" ", user_encodings=ENCODINGS).original_encoding)


def decode(content: bytes) -> str:
    return content.decode(encoding_of(content)).lstrip("\ufeff")


def open_text(file: Path | BinaryIO) -> TextIO:
    binary = file.open("rb") if isinstance(file, Path) else file
    head = binary.read(HEAD_BYTES) + binary.readline(HEAD_BYTES)
    binary.seek(0)
    whole_letters = head + b"\0" * (len(head) % 2)  # of UTF-16 too
    return TextIOWrapper(binary, encoding_of(whole_letters), errors="replace")


def to_ascii(text: str) -> str:
    """`"Dérivation [°C]"` -> `"Derivation [degC]"`, on one line."""
    plain = anyascii(text.replace("μ", "u"))  # as a Greek letter it would be m, and μV mV
    return "".join(letter if letter.isprintable() else " " for letter in plain).strip()


def respelling_notes(channel: Channel, name: str, unit: str) -> list[str]:
    """What is lost where a header holds this name and unit for the channel."""
    notes = [f"the full name of {channel.name}, which is now {name!r}"] * (name != channel.name)
    if standard_unit(unit) != standard_unit(channel.unit):
        notes.append(f"the full unit {channel.unit} of {channel.name}, which is now {unit!r}")
    return notes

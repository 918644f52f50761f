"""An EDF header as devices write it, mended where it is off in ways that leave the samples sure."""

import re
from pathlib import Path

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.limits import check_size

BLOCK = 256  # bytes of the header's first part, and of its part for each signal
SIGNAL_FIELDS = (16, 80, 8, 8, 8, 8, 8, 80, 8, 32)  # bytes; each is given for all signals in turn
_LIMITS = slice(sum(SIGNAL_FIELDS[:3]), sum(SIGNAL_FIELDS[:7]))  # physical and digital
_VERSION, _LENGTH, _RECORDS = slice(0, 8), slice(184, 192), slice(236, 244)
_RECORD_S, _SIGNALS = slice(244, 252), slice(252, 256)


def read_header(path: Path) -> tuple[bytes, int, list[str]]:
    """The header as it should be, the data records that it promises, and a note if it was off."""
    with path.open("rb") as file:
        given = file.read(BLOCK)
        if len(given) < BLOCK and given.startswith((b"0 ", b"\xffBIOSEMI")):
            raise InputError(f"{path} is truncated within its header. Copy it again.")
        if not re.fullmatch(rb" *\d+[ \0]*", given[_SIGNALS]):
            raise InputError(f"{path} is no EDF or BDF file: it does not start as one does.")
        signals = int(given[_SIGNALS].strip(b"\0"))
        given += file.read(BLOCK * signals)
    if len(given) < BLOCK * (signals + 1):
        raise InputError(f"{path} is truncated within its header. Copy it again.")
    header = bytearray(given.replace(b"\0", b" "))
    is_bdf = given[0] == 255 or b"BIOSEMI" in given[_VERSION]
    header[_VERSION] = b"\xffBIOSEMI" if is_bdf else b"0       "
    header[_LENGTH] = b"%-8d" % len(given)
    limits = slice(BLOCK + signals * _LIMITS.start, BLOCK + signals * _LIMITS.stop)
    for numbers in (_RECORD_S, limits):
        header[numbers] = header[numbers].replace(b",", b".")
    if not header[_RECORDS].strip().isdigit():
        header[_RECORDS] = b"-1      "  # unknown, as while recording
    promised = int(header[_RECORDS])
    check_size(path, promised * float(header[_RECORD_S]), 0, 0)
    notes = ["the header does not keep to EDF's rules, and was mended to read the samples"]
    return bytes(header), promised, notes * (header != given)

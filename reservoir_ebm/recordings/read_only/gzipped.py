"""A gzipped table."""

import gzip
import zlib
from pathlib import Path
from typing import BinaryIO, cast

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.contents import FileContents, Request
from reservoir_ebm.recordings.table.read import read_table
from reservoir_ebm.recordings.table.text import TableText


def read_gzipped(path: Path, request: Request) -> FileContents:
    def unpacked() -> BinaryIO:
        return cast(BinaryIO, gzip.open(path))

    try:
        return read_table(path, request, TableText(path, unpacked))
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Copy it again.") from error

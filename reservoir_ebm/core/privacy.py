"""Who may read what is made from a user's files."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def keep_private(new: Path, sources: Iterable[Path]) -> None:
    """Let nobody at `new` who cannot read all of `sources`, or cannot enter a folder above one.

    Folders that are above `new` too do not count, since they guard both.
    """
    files = {Path(os.path.realpath(path)) for path in sources if os.path.exists(path)}  # noqa: PTH110
    folders = {folder for path in files for folder in path.parents} - {*new.resolve().parents}
    made = new.stat()
    mode = stat.S_IMODE(made.st_mode)
    for path in files | folders:
        status, needed = path.stat(), stat.S_IROTH if path in files else stat.S_IXOTH
        group, others = bool(status.st_mode >> 3 & needed), bool(status.st_mode & needed)
        if status.st_gid != made.st_gid:  # then a member of either group may be anyone
            group = others = group and others
        mode &= ~(stat.S_IRWXG * (not group) | stat.S_IRWXO * (not others))
    with suppress(OSError):  # some file systems have no modes
        new.chmod(mode)

import os
from types import SimpleNamespace

import pytest

from reservoir_ebm.core.privacy import keep_private


@pytest.mark.parametrize(
    ("folder", "file", "same_group", "expected"),
    [
        (0o755, 0o644, True, 0o644),
        (0o755, 0o644, False, 0o644),
        (0o700, 0o644, True, 0o600),
        (0o750, 0o644, True, 0o640),
        (0o755, 0o640, True, 0o640),
        (0o755, 0o640, False, 0o600),
        (0o750, 0o644, False, 0o600),
    ],
)
def test_nobody_reads_a_result_who_cannot_reach_its_input(
    tmp_path, monkeypatch, folder, file, same_group, expected
):
    source, link, new = tmp_path / "ward" / "a", tmp_path / "link", tmp_path / "new"
    source.parent.mkdir()
    link.symlink_to(source)
    for path, mode in ((source, file), (source.parent, folder), (new, 0o644)):
        path.touch()
        path.chmod(mode)

    def stat(path, **_):
        found = os.stat(path)  # noqa: PTH116
        return SimpleNamespace(st_mode=found.st_mode, st_gid=same_group or path == new)

    monkeypatch.setattr(type(new), "stat", stat)
    keep_private(new, [link])
    assert new.stat().st_mode & 0o777 == expected

import subprocess
import sys

import pytest
from numba.core import caching

from reservoir_ebm.core.compiled import compiled

MODULE = """
from reservoir_ebm.core.compiled import compiled

@compiled
def double(x):
    return 2 * x

print(double(21), sum(double.stats.cache_hits.values()))
"""
DAMAGES = {
    "cut short": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: data[:-2000] + bytes(1500) + data[-500:],
}


@pytest.mark.parametrize(("suffix", "damage"), [("nbi", "cut short"), ("nbc", "zeroed")])
def test_a_damaged_cache_is_rebuilt(tmp_path, monkeypatch, suffix, damage):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    (tmp_path / "kernel.py").write_text(MODULE)

    def run():
        return subprocess.check_output([sys.executable, tmp_path / "kernel.py"], text=True).split()

    run()
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(DAMAGES[damage](path.read_bytes()))
    assert [run(), run()] == [["42", "0"], ["42", "1"]]


def test_a_function_runs_where_no_cache_can_be_written(monkeypatch):
    def refuse(self):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert compiled(lambda x: x + 1)(1) == 2

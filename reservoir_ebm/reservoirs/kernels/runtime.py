"""Compiling, caching and running the kernels."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import config
from numba.core.codegen import get_host_cpu_features

from reservoir_ebm.core.compiled import compiled

Job = TypeVar("Job")

_FEATURES: Any = getattr(config, "CPU_FEATURES", None)  # NUMBA_CPU_FEATURES, if it is set
_FEATURES = get_host_cpu_features() if _FEATURES is None else _FEATURES
AVX2 = "+avx2" in _FEATURES
WIDTH = 16 if "+avx512f" in _FEATURES else 8  # floats in a register
LARGE_L1 = WIDTH == 16 and "+avxvnni" in _FEATURES  # 48 KiB, on Zen 5 and from Sapphire Rapids on

# numba notices a change only in a kernel's own file, so all of these go into its cache's name.
_SOURCE = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))

# Pasted into its caller, so that it is not compiled by itself first.
inlined: Callable[[Any], Any] = numba.njit(inline="always")


def compile_variant(function: Any, variant: str) -> Any:
    """One variant of a kernel, compiled.

    Each variant has files of its own, so that processes which compile at once cannot mix them up.
    """
    function.__qualname__ = f"{variant}_{hashlib.sha256(_SOURCE).hexdigest()[:8]}"
    return compiled(function, allocates=False, fastmath=False)


def run_all(work: Callable[[Job], Any], jobs: Sequence[Job], threads: int) -> list[Any]:
    """`work` on each job. No pool outlives the call, so a forked process inherits none."""
    if threads < 2 or len(jobs) < 2:
        return [work(job) for job in jobs]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, jobs))

"""Compiling, caching and running the kernels."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache

Job = TypeVar("Job")

# Kernels allocate nothing, so they need neither numba's memory manager nor its reference counts.
_OPTIONS: dict[str, Any] = {"nogil": True, "_nrt": False, "error_model": "numpy"}
# numba notices a change only in a kernel's own file, so the shared files go into its cache's name.
_SHARED = b"".join(
    Path(__file__).with_name(name).read_bytes() for name in ("simd.py", "runtime.py")
)

_HELPER_OPTIONS: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
inlined: Callable[[Any], Any] = numba.njit(**_HELPER_OPTIONS)


class LeanCache(FunctionCache):
    """numba's disk cache, less its import of the whole compiler and of SciPy before each load."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs only the next start's time
            super().save_overload(sig, data)


def compiled(function: Any, variant: str) -> Any:
    """`function` as a kernel, cached beside the package, or else for the user, or else not at all.

    Each variant has files of its own, so that processes which compile at once cannot mix them up.
    """
    function.__qualname__ = f"{variant}_{hashlib.sha256(_SHARED).hexdigest()[:8]}"
    kernel = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder can be written
        kernel._cache = LeanCache(function)
    return kernel


def run_all(work: Callable[[Job], Any], jobs: Sequence[Job], threads: int) -> list[Any]:
    """`work` on each job. No pool outlives the call, so a forked process inherits none."""
    if threads < 2 or len(jobs) < 2:
        return [work(job) for job in jobs]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, jobs))

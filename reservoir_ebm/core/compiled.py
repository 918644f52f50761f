"""Compiling a function with numba, and keeping the result on disk.

numba's own `cache=True` imports its whole compiler and SciPy before each load, and fails on a
folder that cannot be written or a file that is damaged. Mending that takes its private classes,
which is why `pyproject.toml` allows only the minor version that was tested.
"""

# mypy: disallow-untyped-calls=False

import pickle
import zlib
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Checksummed(CompileResultCacheImpl):
    """Damaged machine code would crash the process, so it is checked before it is loaded."""

    def reduce(self, result: Any) -> tuple[int, bytes]:
        code = dumps(super().reduce(result))
        return zlib.crc32(code), code

    def rebuild(self, target_context: Any, payload: tuple[int, bytes]) -> Any:
        checksum, code = payload
        if zlib.crc32(code) != checksum:
            raise pickle.UnpicklingError("the cached code is damaged")
        return super().rebuild(target_context, pickle.loads(code))


class _Cache(FunctionCache):
    _impl_class = _Checksummed

    def __init__(self, function: Any, allocates: bool) -> None:
        super().__init__(function)
        self.allocates = allocates

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """The stored code, or None, upon which numba compiles it again."""
        if self.allocates:
            rtsys.initialize(target_context)
        try:
            return self._load_overload(sig, target_context)
        except Exception:  # unpickling damaged bytes can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # a full disk costs only the next start's time
            super().save_overload(sig, data)


def compiled(function: Any, *, allocates: bool = True, fastmath: bool = True) -> Any:
    """`function` compiled, and cached beside the package, or else for the user, or else not at all.

    One that makes no array can do without numba's memory manager and reference counts.
    """
    options: dict[str, Any] = OPTIONS | {"fastmath": fastmath, "_nrt": allocates}
    kernel: Any = numba.njit(**options)(function)
    with suppress(RuntimeError):  # no folder can be written
        kernel._cache = _Cache(function, allocates)
    return kernel


def kernel(function: Any) -> Any:
    """`compiled`, for plain loops that write into arrays which the caller made.

    Making an array, or assigning to a slice, takes numba longer to compile than such a whole loop.
    """
    return compiled(function, allocates=False)

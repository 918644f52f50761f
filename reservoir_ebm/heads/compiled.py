"""Compiling the memory head's inner loops."""

from contextlib import suppress
from typing import Any

import numba
from numba.core.runtime import rtsys

from reservoir_ebm.reservoirs.kernels.runtime import LeanCache

OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy"}


class _Cache(LeanCache):
    """These loops allocate arrays, so numba's memory manager must be up before they load."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return super().load_overload(sig, target_context)


def compiled(function: Any) -> Any:
    """`function` compiled, and cached on disk if any folder can be written."""
    kernel = numba.njit(**OPTIONS)(function)
    with suppress(RuntimeError):
        kernel._cache = _Cache(function)
    return kernel

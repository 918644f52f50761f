"""From what a user names, a model, a baseline or a function, to what a trial runs."""

import re
import sys
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.errors import InputError
from reservoir_ebm.evaluation.baselines import BASELINES
from reservoir_ebm.evaluation.trial import Filler, baseline
from reservoir_ebm.imputation.imputer import Imputer
from reservoir_ebm.imputation.result import Imputation
from reservoir_ebm.zoo import load

STREAM_CHUNK_S = 0.5

Function = Callable[[Array, float], ArrayLike]  # a signal with NaN and its rate -> it, filled
Method = str | Path | Imputer | Function


def filler(method: Method, stream: bool = False) -> Filler:
    """With `stream`, a model gets a live signal. Nothing else can."""
    found = _resolved(method)
    if isinstance(found, Imputer):
        return partial(_streamed, found) if stream else found.impute
    if isinstance(found, str):
        return baseline(found)
    if stream:
        raise InputError(f"{name_of(method)} takes a whole signal, so it cannot fill a stream")
    return partial(_called, found)


def model(method: Method) -> Imputer:
    """For the tables that need more of it than a fill."""
    if not isinstance(found := _resolved(method), Imputer):
        raise InputError(f"{name_of(method)} only fills one lead, and this part needs a model")
    return found


def name_of(method: Method) -> str:
    if isinstance(method, str | Path):
        return str(method)
    inner = method.func if isinstance(method, partial) else method
    return getattr(inner, "__name__", type(inner).__name__)


def _resolved(method: Method) -> str | Imputer | Function:
    """A baseline's name, a model or a function. `module:function` imports nothing."""
    if isinstance(method, Imputer) or callable(method):
        return method
    if not isinstance(method, str | Path):
        raise InputError(
            f"a {type(method).__name__} is no filler; give a model or a function f(signal, fs)"
        )
    if method in BASELINES:
        return str(method)
    named = re.fullmatch(r"([\w.-]+):([\w.]+)", str(method))
    if not named or Path(method).is_file():
        return load(method)
    module, name = named[1].removesuffix(".py"), named[2]
    if module not in sys.modules:
        raise InputError(f"{method} needs its module first: add --import {module}.py")
    try:
        return _resolved(attrgetter(name)(sys.modules[module]))
    except AttributeError as error:
        raise InputError(f"{sys.modules[module]} has no function {name}") from error


def _called(
    function: Function, leads: Array, fs: float, /, *, kinds: Sequence[str] | None
) -> Imputation:
    """`function` gets a copy, `(samples,)` if there is one lead. Only its fills are taken."""
    given = leads[:, 0] if leads.shape[1] == 1 else leads
    returned = function(given.copy(), fs)
    if isinstance(returned, Imputation):
        return Imputation(returned.signal.reshape(leads.shape), fs, returned.fills)
    filled = np.asarray(returned)
    if filled.shape != given.shape or filled.dtype.kind not in "fiu":
        found = "None" if returned is None else f"{filled.dtype} of shape {filled.shape}"
        raise InputError(
            f"the filler returned {found}; return real numbers of the signal's shape, {given.shape}"
        )
    filled = np.where(np.isnan(given), filled, given)
    if np.isinf(filled).any():
        raise InputError("the filler returned infinite values; leave a gap open with NaN")
    return Imputation(filled.reshape(leads.shape), fs, [])


def _streamed(
    model: Imputer, leads: Array, fs: float, /, *, kinds: Sequence[str] | None
) -> Imputation:
    live, step = model.stream(fs, kinds), round(STREAM_CHUNK_S * fs)
    parts = [live.push(leads[at : at + step]) for at in range(0, len(leads), step)]
    parts.append(live.close())
    return Imputation(np.concatenate(parts), fs, [fill for part in parts for fill in part.fills])

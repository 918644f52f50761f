"""Checks on settings. Each takes the name to give in its message, and then the value."""

import math
from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any

from reservoir_ebm.errors import InputError


def check_int(name: str, value: Any, low: int, high: float = math.inf) -> int:
    """`value` as a whole number in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        wanted = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise InputError(f"{name} is {value!r}; give a whole number, {wanted}")
    return int(value)


def check_float(
    name: str, value: Any, low: float = 0, high: float = math.inf, *, positive: bool = False
) -> float:
    """`value` as a finite number in [low, high], and above zero if `positive`."""
    real = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not real or not low <= value <= high or (positive and value <= 0):
        limits = ["above 0"] if positive else [f"at least {low}"] * (low > -math.inf)
        limits += [f"at most {high}"] * (high < math.inf)
        raise InputError(
            f"{name} is {value!r}; give a finite number {' and '.join(limits)}".strip()
        )
    return float(value)


def check_range(
    name: str, value: Any, low: float = 0, high: float = math.inf, *, positive: bool = True
) -> tuple[float, float]:
    """One number, or a pair [low, high], as a pair."""
    pair = value if isinstance(value, Sequence) and not isinstance(value, str) else [value, value]
    ends = [check_float(name, end, low, high, positive=positive) for end in pair]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise InputError(f"{name} is {value!r}; give one number, or [low, high] in that order")
    return ends[0], ends[1]


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """`value` as one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {value!r}; choose one of {', '.join(choices)}")
    return value

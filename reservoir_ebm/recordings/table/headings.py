"""A column's heading: its name and unit, and whether it says that the column is no signal."""

import re

from reservoir_ebm.signals.kinds import says_ecg, says_time
from reservoir_ebm.signals.units import is_unit, standard_unit
from reservoir_ebm.signals.words import has_word, words

_COUNTER = (
    r"^[ink]$|index|idx|samples?|n?seq\w*|count(?:er)?|rows?|n[or]|num(?:ber)?|frame|packet|id"
)
_CHANNEL = (
    r"(?:channel|chan|ch|lead|sensor|signal|stream|variable|metric|type)(?: (?:id|name|type))?"
)


def split_heading(heading: str) -> tuple[str, str]:
    """`"ECG (µV)"`, `"ecg_uv"` or `"ECG in uV"` -> the name and the unit."""
    if found := re.fullmatch(r"(.*?)[\s_]*[\[(（]\s*([^\[\]()]*?)\s*[\])）]", heading):
        name, unit = found.groups()
        if is_unit(unit) or not (" " in unit or says_ecg(unit) or unit.isdigit()):
            return name or unit, standard_unit(unit)
    if is_unit(heading) and len(heading) > 1:
        return heading, standard_unit(heading)
    if found := re.fullmatch(r"(.+?)(?: in |[\s_/,.-]+|(?<=[a-z]{3})(?=[A-Z]))([^\W_]+)", heading):
        name, unit = found.groups()
        if is_unit(unit) and unit.casefold() not in ("v", "h", "min"):
            return name, standard_unit(unit)
    return heading, ""


def says_channel(name: str) -> bool:
    """True for a column that could say which channel each row is of."""
    return re.fullmatch(_CHANNEL, words(name)) is not None


def says_counter(name: str) -> bool:
    return has_word(_COUNTER, name) and not says_time(name)


def says_device_counter(name: str) -> bool:
    """True for `nSeq` or `Sample Index`, and false for `index` or `row`."""
    return says_counter(name) and has_word(r"samples?|n?seq\w*|count(?:er)?|frame|packet", name)


def join_heading(name: str, unit: str) -> str:
    """The reverse of `split_heading`."""
    return f"{name} [{unit}]" if unit and unit != name else name

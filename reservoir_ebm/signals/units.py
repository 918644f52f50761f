"""Units of voltage and time, and the ways in which files spell them."""

import re
import unicodedata

VOLTS = {"V": 1.0, "mV": 1e-3, "uV": 1e-6, "nV": 1e-9}  # in one of each unit
SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0}
_SPELLINGS = {
    "": r"nu",  # PhysioNet's "no unit"
    "V": r"v|volts?",
    "mV": r"mv|milli ?volts?",
    "uV": r"[uμ]v|mi[ck]ro ?volts?|мкв",
    "nV": r"nv|nano ?volts?",
    "s": r"s|se[ck]s?|seconds?|sekunden?|secondes|segundos",
    "ms": r"ms|mse[ck]s?|millis|millise[ck]\w*",
    "us": r"[uμ]s|[uμ]secs?|micros|mi[ck]rose[ck]\w*",
    "ns": r"ns|nsecs?|nanos|nanose[ck]\w*",
    "min": r"mins?|minute[sn]?",
    "h": r"h|hrs|hours?",
}


def standard_unit(text: str) -> str:
    """`"µV"` -> `"uV"`, `"sec"` -> `"s"`; any other text as it is."""
    plain = unicodedata.normalize("NFKC", text).strip(" []()").casefold()
    return next((unit for unit, form in _SPELLINGS.items() if re.fullmatch(form, plain)), text)


def is_unit(text: str) -> bool:
    return standard_unit(text) in (*VOLTS, *SECONDS)

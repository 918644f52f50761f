"""Einthoven's and Goldberger's leads: six views of three electrodes, so any two give the rest."""

import re

from reservoir_ebm.signals.ecg.names import ECG, WORD_FOR_LEAD
from reservoir_ebm.signals.words import words

# Each lead as a sum of I and II.
LIMB_LEADS = {
    "i": (1.0, 0.0),
    "ii": (0.0, 1.0),
    "iii": (-1.0, 1.0),
    "avr": (-0.5, -0.5),
    "avl": (1.0, -0.5),
    "avf": (-0.5, 1.0),
}
_MINUS = "[-\N{MINUS SIGN}\N{EN DASH}]"  # which within a word, or between spaces, only joins


def limb_lead(name: str) -> tuple[float, float] | None:
    """Its sum of I and II, for `"aVF"`, `"ECG Lead III"`, `"DII"` or `"-aVR"`."""
    bare = re.sub(rf"\b(?:{ECG}|{WORD_FOR_LEAD}|derived)\b", "", words(name)).strip()
    axis = LIMB_LEADS.get(re.sub(r"^(?:ml|d) ?(?=i)", "", bare))
    if not axis or re.search(rf"{_MINUS}\W*$", name):
        return None
    sign = -1 if re.search(rf"(?:^\s*{_MINUS}\W*|[\s_(]{_MINUS}\)?)\w", name) else 1
    return sign * axis[0], sign * axis[1]

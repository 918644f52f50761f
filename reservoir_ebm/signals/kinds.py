"""What kind of signal a channel holds, by its name and unit."""

import re
from typing import Literal

from reservoir_ebm.signals.ecg.names import ECG, LEAD, WORD_FOR_LEAD, names_a_lead
from reservoir_ebm.signals.units import SECONDS, standard_unit
from reservoir_ebm.signals.words import has_word, words

Kind = Literal["ecg", "ppg", "pressure", "respiration", "eeg", "other"]

_NOT_ELECTRIC: dict[Kind, str] = {
    "ppg": r"pleth\w*|ppg",
    "pressure": r"\w*pressure|druck|n?[ai]?bp|art|pap|cvp|icp",
    "respiration": r"resp\w*|breath\w*|atm(?:ung)?|\w*flow|co 2",
    "other": r"acc(?:el\w*|[xyz])?|gyr\w*|mag(?:net\w*|[xyz])?|s[pa]o 2|temp(?:erat\w*)?|batt\w*"
    r"|pulse|eda|gsr|hr|rri?|^[agm] ?[xyz]$",
}
_ELECTRIC: dict[Kind, str] = {"eeg": r"eeg", "other": r"emg|eog"}
_ABOUT_A_SIGNAL = (
    r"hr|bpm|rate|rri?|ibi|hrv|quality|sqi|status|flags?|off|valid|peaks?|beats?|onsets?|offsets?"
    r"|phase|markers?|events?|labels?|annotations?|index|counter|seq|gain|edr|triggers?|impedance"
    r"|contact|(?:fill|lower|upper)$"
)
_PLAIN = (
    r"ch|chan|channel|column|raw|filtered|value|val|data|signal|samples?|counts?|voltage|amplitude"
    r"|exg|cardiac|chest|limb|left|right|modified|mod|ml|mcl|cm|cc|cs|mv|uv|l[al]|r[al]|[dnrxyz]"
)
_OTHER_UNITS = r"m?g|m/s.*|mmhg|cmh2o|k?pa|%|bpm|1?/min|deg.*|°.*|dps|rad/s|k?ohms?|l/\w+|m?s"
_TIME = (
    r"^t$|\w*time(?:stamp)?s?|\w*zeit\w*|timer|stamp|ts|elapsed|epoch|clock|date|datum|utc"
    r"|unix|temps|tiempo|tempo|tijd|tid|czas|время|时间|時間"
)


def kind_of(name: str, unit: str = "") -> Kind | None:
    """`"MLII"` is `ecg`, `"ECG quality"` is `other`, and `"CH2"` is None: it does not say."""
    if has_word(_ABOUT_A_SIGNAL, name):
        return "other"
    if kind := _named(_NOT_ELECTRIC, name):
        return kind
    if is_not_electric(name, unit):
        return "other"
    return "ecg" if names_a_lead(name) and not says_time(name) else _named(_ELECTRIC, name)


def says_ecg(name: str) -> bool:
    return kind_of(name) == "ecg"


def says_time(name: str) -> bool:
    return has_word(_TIME, name) or standard_unit(name) in SECONDS


def is_not_electric(name: str, unit: str) -> bool:
    """True for an accelerometer, a pressure and the like, which no option makes an ECG."""
    other_unit = re.fullmatch(_OTHER_UNITS, unit.casefold()) is not None
    return other_unit or (_named(_NOT_ELECTRIC, name) is not None and not has_word(ECG, name))


def _named(patterns: dict[Kind, str], name: str) -> Kind | None:
    return next((kind for kind, pattern in patterns.items() if has_word(pattern, name)), None)


def is_impersonal(name: str) -> bool:
    """True if a name says what its channel is and no more, so that it cannot be a person's.

    Initials, and numbers that could be a date or a patient's, do not pass.
    """
    parts = words(name).split()
    numbers = [part for part in parts if part.isdigit()]
    known = rf"{ECG}|{LEAD}|{WORD_FOR_LEAD}|{_PLAIN}|\d\d?"
    lone_letter = re.fullmatch(r"[a-z](?: \d\d?)?", words(name))  # as in A0
    plain = all(re.fullmatch(known, part) and len(part) < 20 for part in parts)
    unusual = re.search(r"\w心[电電]|心[电電](?![图圖]?\b)", name)
    return bool(lone_letter or (plain and parts and len(numbers) <= 2 and not unusual))

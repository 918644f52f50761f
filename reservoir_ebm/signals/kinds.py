"""The kinds of signal, and which of them a channel holds by its name and unit."""

import re
from collections.abc import Sequence

from reservoir_ebm.core.arrays import Signal
from reservoir_ebm.core.validation import check_choice
from reservoir_ebm.errors import InputError
from reservoir_ebm.signals.ecg.kind import ECG
from reservoir_ebm.signals.ecg.names import LEAD, WORD_FOR_LEAD, names_a_lead
from reservoir_ebm.signals.ecg.signs import is_pulse_wave
from reservoir_ebm.signals.eeg import EEG
from reservoir_ebm.signals.kind import Kind, KindName
from reservoir_ebm.signals.pulse import PPG, PRESSURE
from reservoir_ebm.signals.respiration import RESPIRATION
from reservoir_ebm.signals.units import SECONDS, standard_unit
from reservoir_ebm.signals.words import has_word, words

OTHER = Kind("other", r"emg|eog", rest_s=5.0)
DEFAULT = ECG  # what is filled unless others are asked for, and what a nameless signal is taken for
LEAST_FS = OTHER.least_fs
# Calibration stores a weight for each, in this order; a new kind goes last.
KINDS: dict[KindName, Kind] = {
    kind.name: kind for kind in (ECG, PPG, PRESSURE, RESPIRATION, EEG, OTHER)
}

_NOT_ELECTRIC: dict[KindName, str] = {
    kind.name: kind.names for kind in (PPG, PRESSURE, RESPIRATION)
}
_NOT_ELECTRIC["other"] = (
    r"acc(?:el\w*|[xyz])?|gyr\w*|mag(?:net\w*|[xyz])?|s[pa]o 2|temp(?:erat\w*)?|batt\w*"
    r"|pulse|eda|gsr|hr|rri?|^[agm] ?[xyz]$"
)
_ELECTRIC: dict[KindName, str] = {kind.name: kind.names for kind in (EEG, OTHER)}
_ABOUT_A_SIGNAL = (
    r"hr|bpm|rate|rri?|ibi|hrv|quality|sqi|status|flags?|off|valid|peaks?|beats?|onsets?|offsets?"
    r"|phase|markers?|events?|labels?|annotations?|index|counter|seq|gain|edr|triggers?|impedance"
    r"|contact|(?:fill|lower|upper|kind)$"
)
_PLAIN = (
    r"ch|chan|channel|column|raw|filtered|value|val|data|signal|samples?|counts?|voltage|amplitude"
    r"|exg|cardiac|chest|limb|left|right|modified|mod|ml|mcl|cm|cc|cs|mv|uv|l[al]|r[al]|[dnrxyz]"
)
_PLAIN_OTHERS = (
    r"pleth|ppg|bvp|n?[ai]?bp|pap|cvp|icp|pressure|resp|respiration|(?:air)?flow|e[emo]g"
    r"|fp|[fcpo]z|fpz"
)
_READING_UNITS = r"[br]pm|1?/min"
_OTHER_UNITS = r"m?g|m/s.*|mmhg|cmh2o|k?pa|%|deg.*|°.*|dps|rad/s|k?ohms?|l/\w+|m?s"
_TIME = (
    r"^t$|\w*time(?:stamp)?s?|\w*zeit\w*|timer|stamp|ts|elapsed|epoch|clock|date|datum|utc"
    r"|unix|temps|tiempo|tempo|tijd|tid|czas|время|时间|時間"
)


def kinds_named(names: str | Sequence[str] | None, count: int) -> list[Kind]:
    """One for each of `count` channels, from one name each or one for all. By default, ECG."""
    names = ECG.name if names is None else names
    given = [names] * count if isinstance(names, str) else list(names)
    if len(given) != count:
        raise InputError(f"there are {count} channels but {len(given)} kinds; give one for each")
    by_name = {str(name): kind for name, kind in KINDS.items()}
    return [by_name[check_choice("a kind", str(name).lower(), by_name)] for name in given]


def kind_of(name: str, unit: str = "") -> KindName | None:
    """`"MLII"` is `ecg`, `"ECG quality"` is `other`, and `"CH2"` is None: it does not say."""
    if has_word(_ABOUT_A_SIGNAL, name):
        return "other"
    if re.fullmatch(_READING_UNITS, unit.casefold()):
        return "other"
    if kind := _named(_NOT_ELECTRIC, name):
        return kind
    if re.fullmatch(_OTHER_UNITS, unit.casefold()):
        return next(
            (k.name for k in KINDS.values() if re.fullmatch(k.units, unit.casefold())), "other"
        )
    return "ecg" if names_a_lead(name) and not says_time(name) else _named(_ELECTRIC, name)


def says_ecg(name: str) -> bool:
    return kind_of(name) == "ecg"


def says_time(name: str) -> bool:
    return has_word(_TIME, name) or standard_unit(name) in SECONDS


def says_wave(name: str, unit: str = "") -> bool:
    """True for a name of any kind that has rules of its own."""
    return kind_of(name, unit) not in (None, OTHER.name)


def says_about_a_signal(name: str) -> bool:
    """True for a rate, a quality or a marker, which is worked out and not sampled."""
    return has_word(_ABOUT_A_SIGNAL, name)


def heart_kind(signal: Signal, fs: float) -> KindName:
    """Of a channel whose name says only that it shows the heart."""
    return (PPG if fs < 0.99 * ECG.least_fs or is_pulse_wave(signal, fs) else ECG).name


def _named(patterns: dict[KindName, str], name: str) -> KindName | None:
    return next((kind for kind, pattern in patterns.items() if has_word(pattern, name)), None)


def is_impersonal(name: str) -> bool:
    """True if a name says what its channel is and no more, so that it cannot be a person's.

    Initials, and numbers that could be a date or a patient's, do not pass.
    """
    parts = words(name).split()
    numbers = [part for part in parts if part.isdigit()]
    known = rf"{ECG.names}|{LEAD}|{WORD_FOR_LEAD}|{_PLAIN}|{_PLAIN_OTHERS}|\d\d?"
    lone_letter = re.fullmatch(r"[a-z](?: \d\d?)?", words(name))  # as in A0
    plain = all(re.fullmatch(known, part) and len(part) < 20 for part in parts)
    unusual = re.search(r"\w心[电電]|心[电電](?![图圖]?\b)", name)
    return bool(lone_letter or (plain and parts and len(numbers) <= 2 and not unusual))

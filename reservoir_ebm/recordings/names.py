"""What a channel's name or unit says about it."""

import re
import unicodedata

SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0}
VOLTS = ("V", "mV", "uV", "nV")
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
_ECG = r"e[ck]g|ele[ck]tro[ck]ardiogra\w*|экг|\w*心[电電]\w*|심전도"
_LEAD = (
    r"i{1,3}|av[rlf]|v ?(?:[1-9] ?r?|[xyz])?|(?:ml|d)(?:i{1,3}| [1-6])|(?:mcl|cm|cc|cs|mv) \d+|mcl"
)
_WORD_FOR_LEAD = r"lead|ableitung|derivation|derivacion|derivazione"
_PLAIN = rf"{_ECG}|{_LEAD}|{_WORD_FOR_LEAD}|\d+|ch|channel|column|raw|value|signal|sample|count"
_TIME = (
    r"^t$|\w*time(?:stamp)?s?|\w*zeit\w*|timer|stamp|ts|elapsed|epoch|clock|date|datum|utc"
    r"|unix|temps|tiempo|tempo|tijd|tid|czas|время|时间|時間"
)
_COUNTER = (
    r"^[ink]$|index|idx|samples?|n?seq\w*|count(?:er)?|rows?|n[or]|num(?:ber)?|frame|packet|id"
)
_ABOUT_THE_ECG = (
    r"hr|bpm|rate|rri?|ibi|hrv|quality|sqi|status|flags?|off|valid|peaks?|beats?|onsets?|offsets?"
    r"|phase|markers?|events?|labels?|annotations?|index|counter|seq|gain|edr|impedance|contact"
)
_NOT_ELECTRIC = (
    r"acc(?:el\w*|[xyz])?|gyr\w*|mag(?:net\w*|[xyz])?|\w*pressure|druck|n?[ai]?bp|art|pap|cvp|icp"
    r"|pleth\w*|ppg|s[pa]o 2|resp\w*|\w*flow|temp(?:erat\w*)?|batt\w*|pulse|eda|gsr|co 2|hr|rri?"
    r"|^[agm] ?[xyz]$"
)
_CHANNEL = (
    r"(?:channel|chan|ch|lead|sensor|signal|stream|variable|metric|type)(?: (?:id|name|type))?"
)
_OTHER_ELECTRIC = r"eeg|emg|eog"
_OTHER_UNITS = r"m?g|m/s.*|mmhg|cmh2o|k?pa|%|bpm|1?/min|deg.*|°.*|dps|rad/s|k?ohms?|l/\w+|m?s"


def words(name: str) -> str:
    """`"ECG_LeadII2"` -> `"ecg lead ii 2"`: lower case, with no accents or punctuation."""
    name = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=E[CK]G)(?=\w)", " ", name)
    name = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    return " ".join(re.findall(r"[^\W\d_]+|\d+", unicodedata.normalize("NFC", name).casefold()))


def _has(pattern: str, name: str) -> bool:
    return re.search(rf"\b(?:{pattern})\b", words(name)) is not None


def standard_unit(text: str) -> str:
    """`"µV"` -> `"uV"`, `"sec"` -> `"s"`; any other text as it is."""
    plain = unicodedata.normalize("NFKC", text).strip(" []()").casefold()
    return next((unit for unit, form in _SPELLINGS.items() if re.fullmatch(form, plain)), text)


def is_unit(text: str) -> bool:
    return standard_unit(text) in (*VOLTS, *SECONDS)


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


def says_ecg(name: str) -> bool:
    """True for `"EKG2"`, `"MLII"` or `"Lead V5"`, and false for `"ECG quality"`."""
    if _has(_ABOUT_THE_ECG, name) or _has(_NOT_ELECTRIC, name) or says_time(name):
        return False
    lead = rf"(?:(?:{_WORD_FOR_LEAD}|mod) ?)?(?:{_LEAD})(?: (?:{_LEAD}))?|(?:{_WORD_FOR_LEAD}) \w+"
    return _has(_ECG, name) or re.fullmatch(lead, words(name)) is not None


def says_time(name: str) -> bool:
    return _has(_TIME, name) or standard_unit(name) in SECONDS


def says_channel(name: str) -> bool:
    """True for a column that could say which channel each row is of."""
    return re.fullmatch(_CHANNEL, words(name)) is not None


def says_counter(name: str) -> bool:
    return _has(_COUNTER, name) and not says_time(name)


def is_not_electric(name: str, unit: str) -> bool:
    """True for an accelerometer, a pressure and the like, which no option makes an ECG."""
    other_unit = re.fullmatch(_OTHER_UNITS, unit.casefold()) is not None
    return other_unit or (_has(_NOT_ELECTRIC, name) and not _has(_ECG, name))


def says_other(name: str, unit: str) -> bool:
    """True if the name or unit says that this is something other than an ECG."""
    named = _has(f"{_OTHER_ELECTRIC}|{_NOT_ELECTRIC}|{_ABOUT_THE_ECG}", name)
    return named or is_not_electric(name, unit)


def is_impersonal(name: str) -> bool:
    """True if every word is one that signals are named with, so that none can be a person's."""
    return all(re.fullmatch(_PLAIN, word) or len(word) <= 2 for word in words(name).split())


def join_heading(name: str, unit: str) -> str:
    """The reverse of `split_heading`."""
    return f"{name} [{unit}]" if unit and unit != name else name

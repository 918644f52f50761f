"""The words of a channel's name, however they are joined and spelled."""

import re
import unicodedata


def words(name: str) -> str:
    """`"ECG_LeadII2"` -> `"ecg lead ii 2"`: lower case, with no accents or punctuation."""
    name = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=E[CK]G)(?=\w)", " ", name)
    name = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    return " ".join(re.findall(r"[^\W\d_]+|\d+", unicodedata.normalize("NFC", name).casefold()))


def has_word(pattern: str, name: str) -> bool:
    return re.search(rf"\b(?:{pattern})\b", words(name)) is not None

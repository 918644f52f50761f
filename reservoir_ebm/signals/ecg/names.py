"""What ECG leads are called. The patterns match the words that `signals.words` gives."""

import re

from reservoir_ebm.signals.words import has_word, words

ECG = r"e[ck]g|ele[ck]tro[ck]ardiogra\w*|экг|\w*心[电電]\w*|심전도"
LEAD = (
    r"i{1,3}|av[rlf]|v ?(?:[1-9] ?r?|[xyz])?|(?:ml|d)(?:i{1,3}| [1-6])|(?:mcl|cm|cc|cs|mv) \d+|mcl"
)
WORD_FOR_LEAD = r"lead|ableitung|derivation|derivacion|derivazione"


def names_a_lead(name: str) -> bool:
    """True for `"EKG2"`, `"MLII"` or `"Lead V5"`."""
    lead = rf"(?:(?:{WORD_FOR_LEAD}|mod) ?)?(?:{LEAD})(?: (?:{LEAD}))?|(?:{WORD_FOR_LEAD}) \w+"
    return has_word(ECG, name) or re.fullmatch(lead, words(name)) is not None

"""The spans that a user marks for replacing: typed, or those events that say they are damage."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.contents import OWN_TEXTS
from reservoir_ebm.recordings.events import SPAN, Event, seconds
from reservoir_ebm.signals.words import words

Span = tuple[float, float]  # seconds from the recording's first sample

LISTED = 10
_DAMAGE = (
    r"art[ei]fa[ck]t[se]?|nois[ey]|motion|unreadable|excluded?|signal loss"
    r"|(?:lead|electrode|sensor)s? off"
)
_OF_DAMAGE = r"e[ck]g|ppg|signal|electrodes?|leads?|movement|muscle|emg|baseline|mains|\d+"


def parse_span(text: str) -> Span:
    """`12.5-15`, or `1:02:03-1:02:07.5`."""
    found = SPAN.fullmatch(text)
    if not found or seconds(found[1]) >= seconds(found[2]):
        raise InputError(
            f"a mark is a start and a later stop in seconds, as 12.5-15; not {text!r}."
        )
    return seconds(found[1]), seconds(found[2])


def says_damage(label: str) -> bool:
    """True for `BAD…`, and for a label that names damage and holds no word of anything else."""
    plain = words(label.partition("@@")[0])
    only = re.fullmatch(rf"(?:(?:{_DAMAGE}|{_OF_DAMAGE})\b ?)+", plain) and re.search(
        _DAMAGE, plain
    )
    return bool(only) or label.startswith("BAD") or plain.partition(" ")[0] == "bad"


def marked_spans(path: Path, events: Sequence[Event]) -> tuple[list[Span], list[str]]:
    """Of the `events` in the file `path`; and what to say of those taken, and those skipped.

    Events also name sleep stages and arrhythmias, which must not be painted over.
    """
    spans, taken, skipped = [], Counter[str](), Counter[str]()
    for start, stop, label in events:
        if label is not None and label.startswith(OWN_TEXTS):
            continue
        counts = max(start, 0) < stop and (label is None or says_damage(label))
        spans += [(max(start, 0), stop)] * counts
        (taken if counts else skipped)["with no label" if label is None else repr(label)] += 1
    notes = [f"from {path}, took {_listed(taken) or 'no mark for this recording'}"]
    if skipped:
        notes.append(
            f"from {path}, skipped {_listed(skipped)}, which last no time or do not clearly say "
            "damage; a label that starts with BAD always does"
        )
    return spans, notes


def _listed(counts: Counter[str]) -> str:
    most = ", ".join(f"{count:,} {label}" for label, count in counts.most_common(LISTED))
    return most + " and others" * (len(counts) > LISTED)

"""What a report may call each lead. A heading can be a title, with a person's name or birthday."""

from reservoir_ebm.recordings import Recording
from reservoir_ebm.signals.kinds import is_impersonal
from reservoir_ebm.signals.units import VOLTS
from reservoir_ebm.signals.words import words

COUNTS = ("adu", "adc", "count", "counts", "lsb", "raw", "au", "a.u.")
OTHER_UNITS = ("mmhg", "cmh2o", "kpa", "ohm", "l/min", "l/s", "%", "g")


def lead_labels(recording: Recording) -> list[str]:
    """A lead's name if it says only what the channel is, or the user gave it; else `lead 1`."""
    source = recording.source
    of_the_file = {channel.name for channel in source.channels} if source else set()
    asked = {words(name) for name in source.asked} if source else set()
    return [
        name
        if name not in of_the_file or words(name) in asked or is_impersonal(name)
        else f"lead {n + 1}"
        for n, name in enumerate(recording.leads)
    ]


def unit_labels(recording: Recording) -> list[str]:
    """Whatever stands in brackets in a heading is read as a unit, so only known ones are shown."""
    known = COUNTS + OTHER_UNITS
    return [unit if unit in VOLTS or unit.casefold() in known else "" for unit in recording.units]

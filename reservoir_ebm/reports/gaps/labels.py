"""What a report may call each lead. A heading can be a title, with a person's name or birthday."""

from reservoir_ebm.recordings import Recording
from reservoir_ebm.signals.kinds import is_impersonal
from reservoir_ebm.signals.units import VOLTS

COUNTS = ("adu", "adc", "count", "counts", "lsb", "raw", "au", "a.u.")


def lead_labels(recording: Recording) -> list[str]:
    """A lead's name if it says only what the channel is, or the user gave it; else `lead 1`."""
    source = recording.source
    of_the_file = {channel.name for channel in source.channels} if source else set()
    asked = {name.strip().casefold() for name in source.asked} if source else set()
    return [
        name
        if name not in of_the_file or name.casefold() in asked or is_impersonal(name)
        else f"lead {n + 1}"
        for n, name in enumerate(recording.leads)
    ]


def unit_labels(recording: Recording) -> list[str]:
    """Whatever stands in brackets in a heading is read as a unit, so only known ones are shown."""
    return [unit if unit in VOLTS or unit.casefold() in COUNTS else "" for unit in recording.units]

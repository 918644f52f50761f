"""What is stated of a table: in the lines above it, or in a BIDS sidecar."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from reservoir_ebm.recordings.table.layout import DATE, TIME_OF_DAY
from reservoir_ebm.recordings.text import decode
from reservoir_ebm.signals.kinds import KINDS, kind_of
from reservoir_ebm.signals.units import SECONDS, standard_unit

_AMOUNT = r"(\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)"
_BETWEEN = r"""(?:\W*(?:in )?(?:k?hz|sps|m?s)\b)?[\s"':=,;|\])]*"""
_RATE_KEY = (
    r"sampl\w*[\s_-]*(?:rate|freq\w*)|\bfs\b|\bs_?rate|\bsfreq|abtast(?:rate|frequenz)|messrate"
    r"|[eé]chantillonnage|muestreo|^\W*(?:rate|frequency)\b"
)
_INTERVAL_KEY = r"sampl\w*[\s_-]*(?:interval|period)|^\W*interval|^\W*delta[\s_]?[tx]\b"
_FILTER = re.compile(r"(?i)filt|notch|mains|pass|cut|band|\b[hl]pf?\b|power|heart|pulse")
ABOUT_ALL = r"hdr|header|info\w*|meta ?(?:data)?|param\w*|settings?|config\w*|einstellungen"
LEAST_BARE_HZ = 99  # a lower figure that nothing names may be a filter's
INHERITED_FROM = 4  # folders: a table's own, its session's, its subject's and the data set's


def find_sidecars(table: Path) -> dict[Path, str]:
    """Each with its text, from the most general to the table's own."""
    stem = table.name.removesuffix(".gz").rpartition(".")[0]
    files = [table.with_name(f"{stem}.json")]
    if stem.startswith("sub-"):  # one with fewer parts in its name holds for every table with them
        parts = stem.split("_")
        files = [
            path
            for folder in reversed(Path(os.path.abspath(table)).parents[:INHERITED_FROM])  # noqa: PTH100
            for path in sorted(folder.glob(f"*{parts[-1]}.json"), key=lambda p: len(p.name))
            if set(path.stem.split("_")) <= set(parts)
        ]
    texts = {path: decode(path.read_bytes()) for path in files if path.is_file()}
    return {p: t for p, t in texts.items() if '"SamplingFrequency"' in t or '"Columns"' in t}


def stated_rate(lines: list[str], kinds: Collection[str] = KINDS) -> float | None:
    """The rate in Hz, if the lines give just one: for these `kinds`, or else for no kind at all."""
    rates: dict[tuple[bool, bool], set[float]] = defaultdict(set)
    for line in lines:
        for at, rate, is_named in _rates(line):
            key = re.sub(r"(?i)rate", "", re.split(r"\d|; |[{}]", line[:at])[-1])
            if rate > 0 and (kind := kind_of(key)) in (None, *kinds):
                rates[kind is not None, is_named].add(rate)
    best = rates[max(rates)] if rates else set()
    return best.pop() if len(best) == 1 else None


def _rates(line: str) -> Iterator[tuple[int, float, bool]]:
    """Where each stands, its Hz, and whether the line calls it the sampling rate."""
    for found in re.finditer(rf"(?i)(?:{_RATE_KEY}){_BETWEEN}{_AMOUNT}\s*(khz)?", line):
        yield found.start(1), _hertz(*found.groups()), True
    every = re.search(rf"(?i)(?:{_INTERVAL_KEY}){_BETWEEN}{_AMOUNT}\W*(\w+)", line)
    every = every or re.search(rf"(?i){_AMOUNT}\s*(\w+)/sample", line)
    if every and (unit := standard_unit(every[2])) in SECONDS:
        seconds = float(every[1].replace(",", ".")) * SECONDS[unit]
        yield every.start(1), round(1 / seconds, 6) if seconds else 0.0, True
    hertz = rf"(?i)(?<![\d.-]){_AMOUNT}\s*(k?)(?:hz|hertz|гц|赫兹|sps|samples/s)"
    for found in () if _FILTER.search(line) else re.finditer(hertz, line):
        if (rate := _hertz(*found.groups())) >= LEAST_BARE_HZ:
            yield found.start(1), rate, False


def _hertz(amount: str, kilo: str) -> float:
    if re.fullmatch(r"[12][.,]\d{3}", amount) and not kilo:  # no ECG is taken at 1.000 Hz
        return float(re.sub(r"\D", "", amount))
    return float(amount.replace(",", ".")) * (1000 if kilo else 1)


def stated_start(lines: list[str]) -> str | None:
    """The date and time of a line that gives the start of the recording."""
    for line in lines:
        if re.search(r"(?i)birth|geburt|naiss|nacim|export|print|\bend|stop", line):
            continue
        if (date := DATE.search(line)) and (time := TIME_OF_DAY.search(line, date.end())):
            return f"{date[0]} {time[0]}"
    return None

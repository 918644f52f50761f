"""From a filled request to its beats: which lead times them, and what is known of each sample."""

from collections.abc import Iterable, Sequence

import numpy as np

from reservoir_ebm.analysis.beats import BeatSeries
from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.gaps import Gap
from reservoir_ebm.core.spans import as_spans, union, without
from reservoir_ebm.core.validation import check_int
from reservoir_ebm.damage.finder import PEAK_S, Damage
from reservoir_ebm.errors import InputError
from reservoir_ebm.imputation.request import Request

AS_GOOD = 0.9  # the first lead is taken that has this much of the best one's measured time


def beat_series(
    request: Request,
    damage: Sequence[Damage],
    gaps: Sequence[Gap],
    draws: Iterable[tuple[Gap, Array]],
    lead: int | None,
) -> tuple[int, BeatSeries]:
    """The lead, and its beats.

    Damage that was kept counts as an open gap, but a clipped peak still times its beat.
    """
    fs, leads = request.fs, request.leads[: request.signal.size // len(request.signal)]
    shapes = {index: each.kind.beats for index, each in enumerate(leads) if each.kind.beats}
    if not shapes:
        raise InputError("beats show only in an ECG, a PPG or a pressure, and there is none")
    if lead is not None and check_int("lead", lead, 0) not in shapes:
        raise InputError(f"lead {lead} shows no beats; those that do are {list(shapes)}")
    unmeasured, breaks = {}, {}
    for index in shapes:
        own = [each for each in damage if each.lead == index]
        spans = as_spans((each.start, each.stop) for each in own)
        is_clipped = np.array([each.cause == "clipped" for each in own], bool)
        peaks = spans[is_clipped & (np.diff(spans)[:, 0] < PEAK_S * fs)]
        filled = [(g.start, g.stop) for g in gaps if g.lead == index and g.verdict != "left_open"]
        unmeasured[index] = without(union(leads[index].withheld, spans), peaks)
        broken = union(leads[index].missing, spans)
        breaks[index] = without(broken, union(as_spans(filled), peaks))
    if lead is None:
        size = len(request.signal)
        worth = {
            index: (size - np.diff(unmeasured[index]).sum()) * shape.precision
            for index, shape in shapes.items()
        }
        lead = next(index for index in worth if worth[index] >= AS_GOOD * max(worth.values()))
    signal, sign = leads[lead].signal, 1.0
    if shapes[lead].rising and leads[lead].usual[1] < 0:  # some sensors give a pulse upside down
        signal, sign = -signal, -1.0
    own_draws = ((gap.start, sign * values) for gap, values in draws if gap.lead == lead)
    return lead, BeatSeries.of(signal, fs, shapes[lead], unmeasured[lead], breaks[lead], own_draws)

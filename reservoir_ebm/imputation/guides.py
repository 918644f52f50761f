"""The channels of a file that are not to be filled, but can inform those that are."""

from collections.abc import Sequence

import numpy as np

from reservoir_ebm.core.arrays import Signal
from reservoir_ebm.core.running import average_at
from reservoir_ebm.core.spans import as_spans, chunks, union
from reservoir_ebm.imputation.lead import Lead
from reservoir_ebm.recordings import Recording
from reservoir_ebm.signals.kinds import KINDS, OTHER


def guides_of(recording: Recording, leads: Sequence[Lead]) -> list[Lead]:
    """At the recording's rate: those that share the leads' kind, or their heartbeat."""
    guides, own = [], {lead.kind for lead in leads} - {OTHER}
    for channel in recording.other_channels:
        assert recording.source
        kind, rate = KINDS[channel.kind or OTHER.name], recording.source.rate(channel)
        if any(map(kind.informs, own)) and rate >= OTHER.least_fs:
            marked = as_spans((mark.start, mark.stop) for mark in channel.marks)
            lead = Lead(channel.values, rate, union(marked), kind)
            guides.append(_resampled(lead, recording.fs, len(recording.signal)))
    return guides


def _resampled(lead: Lead, fs: float, size: int) -> Lead:
    if lead.fs == fs and len(lead.signal) == size:
        return lead
    step = lead.fs / fs
    signal: Signal = np.full(size, np.nan, np.float32)
    for part in chunks(min(size, int(len(lead.signal) / step))):
        first = max(int((part.start - 1) * step) - 1, 0)
        values = lead.usable(slice(first, int((part.stop + 1) * step) + 2))
        places, lost = np.arange(part.start, part.stop) * step - first, np.isnan(values)
        means, shares = (
            average_at(each, places, step) for each in (np.where(lost, 0.0, values), 1.0 * lost)
        )
        signal[part] = np.where(shares > 1e-6, np.nan, means)
    return Lead(signal, fs, kind=lead.kind)

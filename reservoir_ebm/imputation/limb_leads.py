"""Deriving a lost limb lead from two others, as III = II - I."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from reservoir_ebm.core.arrays import Array, Spans
from reservoir_ebm.core.gaps import MAX_GAP_S, Fill, Gap, longest_gap
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.core.spans import as_spans, chunks, union, without
from reservoir_ebm.imputation.beatwise.witness import Witness
from reservoir_ebm.imputation.lead import Lead
from reservoir_ebm.signals.ecg.kind import QRS
from reservoir_ebm.signals.ecg.limbs import limb_lead
from reservoir_ebm.signals.units import VOLTS

SURVEYED = 200_000  # samples, on which the identities are checked
LEAST_S = 0.5  # of three leads together, to check one
CONTRADICTION = 0.15  # the root mean square of an identity's error, over that of its leads
UNCHECKED_ERROR = 0.1  # of the sources' standard deviation, where nothing can check the identity
AROUND_S, ALIVE_SHARE = 10.0, 0.98


@dataclass(frozen=True)
class _Identity:
    """lead = gains · sources + offset. It left `errors`, where all three were measured."""

    lead: int
    sources: tuple[int, int]
    gains: Array
    offset: float
    errors: Array
    size: float


def derive(
    leads: Sequence[Lead], names: Sequence[str], units: Sequence[str], wanted: Sequence[Spans]
) -> list[Fill]:
    """Fills for the `wanted` samples at which two other limb leads were measured.

    There are none if the measured samples contradict an identity, as when leads are misnamed or
    have each their own gain. A fill is reliable if they confirm one, and its sources are alive.
    """
    axes = {
        lead: np.divide(axis, VOLTS.get(unit, 1.0))
        for lead, (name, unit) in enumerate(zip(names, units, strict=True))
        if (axis := limb_lead(name))
    }
    if not any(len(wanted[lead]) for lead in axes):
        return []
    identities = list(_identities(leads, axes))
    checked = [each for each in identities if len(each.errors)]
    if any(each.errors.std() > CONTRADICTION * each.size for each in checked):
        return []
    left, fills = list(wanted), []
    for identity in identities:
        lost = union(*(leads[source].unusable for source in identity.sources))
        spans = without(left[identity.lead], lost).tolist()
        own = [fill for span in spans if (fill := _derived(identity, leads, checked, *span))]
        left[identity.lead] = without(
            left[identity.lead], as_spans((f.gap.start, f.gap.stop) for f in own)
        )
        fills += own
    return fills


def _identities(leads: Sequence[Lead], axes: dict[int, Array]) -> Iterator[_Identity]:
    size, fs = len(leads[0].signal), leads[0].fs
    step = size // SURVEYED + 1
    survey = {
        lead: np.concatenate([leads[lead].usable(part)[::step] for part in chunks(size)])
        for lead in axes
    }
    for lead, axis in axes.items():
        for sources in combinations([other for other in axes if other != lead], 2):
            basis = np.stack([axes[source] for source in sources], 1)
            if np.linalg.matrix_rank(basis) < 2:
                continue
            gains = np.linalg.solve(basis, axis).astype(np.float64)
            parts = gains[:, None] * [survey[source] for source in sources]
            parts, own = parts[:, (both := ~np.isnan(parts).any(0))], survey[lead][both]
            errors = (own - parts.sum(0))[~np.isnan(own)]
            errors = errors if len(errors) * step >= LEAST_S * fs else errors[:0]
            if both.any():
                offset = float(np.median(errors)) if len(errors) else 0.0
                yield _Identity(lead, sources, gains, offset, errors - offset, parts.std(1).mean())


def _derived(
    identity: _Identity, leads: Sequence[Lead], checked: Sequence[_Identity], start: int, stop: int
) -> Fill | None:
    """None for a short gap in which a source looks dead, since the model can do better."""
    sources, fs = [leads[source] for source in identity.sources], leads[0].fs
    alive = all(_alive(source, start, stop) for source in sources)
    if not alive and stop - start <= longest_gap(MAX_GAP_S, fs):
        return None
    values = identity.gains @ [source.signal[start:stop] for source in sources] + identity.offset
    sure = alive and bool(checked)
    like = [identity] if len(identity.errors) else checked
    shares = (
        np.concatenate([np.abs(each.errors) / each.size for each in like])
        if sure
        else UNCHECKED_ERROR
    )
    error, half_width = identity.size * (np.r_[np.mean(shares), np.quantile(shares, 0.9)] + 1e-6)
    gap = Gap(identity.lead, start, stop, 0.0, float(error), "reliable" if sure else "uncertain")
    return Fill(gap, values, values - half_width, values + half_width)


def _alive(lead: Lead, start: int, stop: int) -> bool:
    """Whether the lead is a witness through nearly all of a span."""
    around, trusted, (level, gain) = round(AROUND_S * lead.fs), 0, lead.usual
    for part in chunks(stop, start=start):
        first = max(part.start - around, 0)
        own = (lead.usable(slice(first, part.stop + around)) - level) / gain
        values, known = interpolate_linear(own).astype(np.float32), ~np.isnan(own)
        envelope = QRS.relative_envelope(values, known, lead.fs, first)
        witness = Witness.of(values, known, envelope, QRS, lead.fs)
        trusted += int(witness.trusted[part.start - first : part.stop - first].sum())
    return trusted >= ALIVE_SHARE * (stop - start)

"""Deriving a lost limb lead from two others, as III = II - I."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from reservoir_ebm.core.arrays import Array, Spans
from reservoir_ebm.core.gaps import Fill, Gap, Verdict
from reservoir_ebm.core.spans import as_spans, chunks, union, without
from reservoir_ebm.imputation.lead import Lead
from reservoir_ebm.signals.ecg.limbs import limb_lead
from reservoir_ebm.signals.units import VOLTS

SURVEYED = 200_000  # samples, on which the identities are checked
LEAST_S = 0.5  # of three leads together, to check one
CONTRADICTION = 0.15  # the root mean square of an identity's error, over that of its leads
UNCHECKED_ERROR = 0.1  # of the sources' standard deviation, where nothing can check the identity
PIECE_S, FLANK_S = 2.0, 0.5  # each piece of a fill has its own error, judged with its flanks
MAX_SLIP_S, ALIKE = 0.05, 0.8  # a slip counts if it makes the leads this alike to usual
AROUND_S, KEPT_SHARE = 10.0, 0.98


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
    have each their own gain. A fill is reliable if they confirm one, and its sources keep to it
    there. A lead is no source where it is damaged.
    """
    axes = {
        lead: np.divide(axis, VOLTS.get(unit, 1.0))
        for lead, (name, unit) in enumerate(zip(names, units, strict=True))
        if (axis := limb_lead(name))
    }
    if not any(len(wanted[lead]) for lead in axes):
        return []
    identities = list(_identities(leads, axes, units))
    checked = [each for each in identities if len(each.errors)]
    if any(each.errors.std() > CONTRADICTION * each.size for each in checked):
        return []
    left, fills = list(wanted), []
    for identity in identities:
        lost = union(*(leads[source].unusable for source in identity.sources))
        spans = without(left[identity.lead], lost).tolist()
        own = [_derived(identity, leads, checked, *span) for span in spans]
        left[identity.lead] = without(
            left[identity.lead], as_spans((f.gap.start, f.gap.stop) for f in own)
        )
        fills += own
    return fills


def _identities(
    leads: Sequence[Lead], axes: dict[int, Array], units: Sequence[str]
) -> Iterator[_Identity]:
    size, fs = len(leads[0].signal), leads[0].fs
    step = size // SURVEYED + 1
    survey = {
        lead: np.concatenate([leads[lead].usable(part)[::step] for part in chunks(size)])
        for lead in axes
    }
    for lead, axis in axes.items():
        for sources in combinations([other for other in axes if other != lead], 2):
            basis = np.stack([axes[source] for source in sources], 1)
            scales = {units[n] in VOLTS or units[n] for n in (lead, *sources)}  # must be comparable
            if np.linalg.matrix_rank(basis) < 2 or len(scales) > 1:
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
) -> Fill:
    sources, fs = [leads[source] for source in identity.sources], leads[0].fs
    values = identity.gains @ [source.signal[start:stop] for source in sources] + identity.offset
    sure = bool(checked)
    like = [identity] if len(identity.errors) else checked
    shares = (
        np.concatenate([np.abs(each.errors) / each.size for each in like])
        if sure
        else UNCHECKED_ERROR
    )
    error, half_width = identity.size * (np.r_[np.mean(shares), np.quantile(shares, 0.9)] + 1e-6)
    errors = np.full(stop - start, error)
    for piece in chunks(stop, start=start, size=round(PIECE_S * fs)) if sure else ():
        here = slice(piece.start - start, piece.stop - start)
        errors[here] = max(error, _error_near(identity, leads, checked, piece))
    sure = sure and bool(np.mean(errors <= CONTRADICTION * identity.size) >= KEPT_SHARE)
    half_widths = np.where(errors > error, np.maximum(2 * errors, half_width), half_width)
    verdict: Verdict = "reliable" if sure else "uncertain"
    gap = Gap(identity.lead, start, stop, 0.0, float(errors.mean()), verdict)
    return Fill(gap, values, values - half_widths, values + half_widths)


def _error_near(
    identity: _Identity, leads: Sequence[Lead], checked: Sequence[_Identity], piece: slice
) -> float:
    """The mean error there: by what the same sources miss of the leads that were measured in the
    piece or beside it, and where none was in it, by their noise and slip."""
    flank = round(FLANK_S * leads[0].fs)
    first = max(piece.start - flank, 0)
    wide = slice(first, piece.stop + flank)
    sources = np.array([leads[source].usable(wide) for source in identity.sources])
    misses = np.full(sources.shape[1], np.nan)
    for other in (other for other in checked if other.sources == identity.sources):
        miss = leads[other.lead].usable(wide) - other.gains @ sources - other.offset
        misses = np.fmax(misses, np.abs(miss) * identity.size / other.size)
    parts = np.split(misses, [piece.start - first, piece.stop - first])
    errors = [np.nanmean(part) for part in parts if not np.isnan(part).all()]
    if np.isnan(parts[1]).mean() > 0.5:
        errors.append(_noise_and_slip(identity, leads, piece))
    return float(max(errors))


def _noise_and_slip(identity: _Identity, leads: Sequence[Lead], piece: slice) -> float:
    """The mean error from noise beyond the sources' usual, and from a lag between them."""
    fs = leads[0].fs
    around, reach = round(AROUND_S * fs), round(MAX_SLIP_S * fs)
    first = max(piece.start - around, 0)
    nearby = np.array(
        [leads[n].usable(slice(first, piece.stop + around)) for n in identity.sources]
    )
    nearby *= identity.gains[:, None]
    slopes = np.nan_to_num(np.diff(nearby, prepend=np.nan))
    inside = slopes[:, piece.start - first : piece.stop - first].copy()
    bends = (np.median(np.abs(np.diff(part, prepend=0)), axis=1) for part in (inside, slopes))
    noise = np.sum(np.maximum(np.subtract(*bends), 0)) / 2  # white noise bends by twice its size
    slopes[:, piece.start - first : piece.stop - first] = 0
    here, usual = (
        np.correlate(np.pad(one, lags), other)
        for (one, other), lags in ((inside, reach), (slopes, 2 * reach))
    )
    shifted = np.lib.stride_tricks.sliding_window_view(usual, len(here))
    likeness = shifted @ here / (np.linalg.norm(usual) * np.linalg.norm(here) or 1)
    slip = abs(int(likeness.argmax()) - reach) * (likeness.max() > ALIKE)
    moved = np.cumsum(inside, axis=1)
    return float(
        noise + np.abs(moved - np.pad(moved, ((0, 0), (slip, 0)))[:, : moved.shape[1]]).mean()
    )

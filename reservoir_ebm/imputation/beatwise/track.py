"""The beats that the leads show between them, and the stretches in which none of them can see."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from reservoir_ebm.core.arrays import Array, Array32, Mask
from reservoir_ebm.core.running import median, quantile
from reservoir_ebm.core.spans import mask_of, nearest
from reservoir_ebm.imputation.beatwise.excerpt import Excerpt
from reservoir_ebm.imputation.beatwise.witness import Witness, samples_of
from reservoir_ebm.signals import envelopes

SAME_BEAT_S = 0.1  # in two leads
SAME_HEART = 0.3  # the least correlation between the envelopes of two leads of one heart
OVERLAP_S = 1.5  # it takes this much of both to tell that they are not
COMPARED_FS, HIGHEST = 50.0, 1.5  # an artefact counts for no more than a large beat
FAINT_SHARE, FAINT, MOST_GAIN = 0.1, 0.45, 3.0  # the faintest beats are raised to this height
SLIPS, SLIPS_WITHIN_S = 3, 10.0
LAG_WITHIN_S, LAG_STEP_S, LAG_PRIOR = (
    0.8,
    0.005,
    0.2,
)  # a second from the usual lag costs this share
HEARSAY = 1e-3  # the weight of a lead where it is no witness


@dataclass(frozen=True)
class Track:
    """The leads of one heart. `beats` in `blind` samples are only what the head's fill shows.

    A beat shows in each lead `delays` samples after its time.
    """

    leads: list[int]
    witnesses: list[Witness]
    delays: Array
    beats: Array
    blind: Mask

    @property
    def known(self) -> Array:
        return self.beats[~self.blind[samples_of(self.beats)]]

    @property
    def qualities(self) -> Array:
        return np.array([each.quality + 1 for each in self.witnesses])


def in_step(excerpt: Excerpt) -> Excerpt:
    """With each pulse wave moved back by its delay, so that a beat comes at once in all leads."""
    if len({kind.name for kind in excerpt.kinds}) == 1:
        return excerpt
    witnesses = [_witness(excerpt, lead) for lead in range(len(excerpt.kinds))]
    best = _ranked(witnesses)[0]
    lags = [
        0
        if kind is excerpt.kinds[best]
        else _lag(
            own,
            witnesses[best],
            excerpt.beats(lead).delay_s - excerpt.beats(best).delay_s,
            excerpt.fs,
        )
        for lead, (own, kind) in enumerate(zip(witnesses, excerpt.kinds, strict=True))
    ]
    return excerpt.advanced(np.array(lags))


def tracks(excerpt: Excerpt) -> Iterator[Track]:
    """Leads that contradict each other are tracked apart, and so is one that shows no heart."""
    fs, known = excerpt.fs, excerpt.known
    witnesses = [_witness(excerpt, lead) for lead in range(len(known))]
    left = _ranked(witnesses)
    while left:
        first, reference = left[0], witnesses[left[0]]
        leads = [first] + [
            lead
            for lead in left[1:]
            if _same_heart(witnesses[lead], reference, known[lead] & reference.trusted, fs)
        ]
        left = [lead for lead in left if lead not in leads]
        for lead in leads[1:]:
            if (gain := _gain(witnesses[lead], known[lead], reference)) > 1:
                witnesses[lead] = _witness(excerpt, lead, gain * witnesses[lead].envelope)
        for lead in leads[1:]:
            worse, better = sorted([lead, first], key=lambda n: witnesses[n].quality)
            witnesses[worse] = _checked(witnesses[worse], witnesses[better], fs)
        own = [witnesses[lead] for lead in leads]
        delays = np.array([_delay(each, reference, fs) for each in own])
        blind = ~np.any([each.trusted for each in own], 0) & ~known[leads].all(0)
        yield Track(leads, own, delays, _pooled_beats(own, delays, fs), blind)


def _witness(excerpt: Excerpt, lead: int, envelope: Array32 | None = None) -> Witness:
    values, known, beats = excerpt.values[lead], excerpt.known[lead], excerpt.beats(lead)
    if envelope is None:
        envelope = beats.relative_envelope(values, known, excerpt.fs, int(excerpt.offsets[lead]))
    return Witness.of(values, known, envelope, beats, excerpt.fs)


def _ranked(witnesses: Sequence[Witness]) -> list[int]:
    """The one that says most comes first."""
    return np.argsort(
        [-len(w.beats) * np.log1p(w.quality) for w in witnesses], kind="stable"
    ).tolist()


def _lag(witness: Witness, reference: Witness, usual_s: float, fs: float) -> int:
    """The commonest time from a beat of the reference's to one of its own, near the usual."""
    near = np.searchsorted(reference.beats, witness.beats)[:, None] + np.arange(-3, 3)
    if not len(reference.beats) or not len(witness.beats):
        return round(usual_s * fs)
    apart_s = (witness.beats[:, None] - reference.beats.take(near, mode="wrap")) / fs - usual_s
    counts, edges = np.histogram(apart_s, np.arange(-LAG_WITHIN_S, LAG_WITHIN_S, LAG_STEP_S))
    score = np.convolve(counts, np.hanning(9), "same") * (1 - LAG_PRIOR * np.abs(edges[:-1]))
    return round((usual_s + edges[score.argmax()] + LAG_STEP_S / 2) * fs)


def _same_heart(witness: Witness, reference: Witness, both: Mask, fs: float) -> bool:
    if both.sum() < OVERLAP_S * fs:
        return len(witness.beats) > 0
    step = max(1, round(fs / COMPARED_FS))
    pair = np.minimum(
        [each.envelope[::step][both[::step]] for each in (witness, reference)], HIGHEST
    )
    pair = pair - pair.mean(1, keepdims=True)
    (own, shared), (_, theirs) = (pair @ pair.T / (pair.shape[1] - 1)).tolist()
    return bool(shared > SAME_HEART * np.sqrt(own * theirs) + 1e-6)


def _gain(witness: Witness, known: Mask, reference: Witness) -> float:
    """What brings out the beats that are faint in this lead, such as normal ones among ectopic."""
    at = samples_of(reference.beats)
    heights = witness.envelope[at[known[at]]]
    faintest = quantile(heights, FAINT_SHARE) if len(heights) else FAINT
    return float(FAINT / max(faintest, FAINT / MOST_GAIN))


def _checked(witness: Witness, better: Witness, fs: float) -> Witness:
    """No longer trusted around where it often adds beats to a better lead's, or misses them."""
    both = witness.trusted & better.trusted
    own, theirs = (each.beats[both[samples_of(each.beats)]] for each in (witness, better))
    if not len(own) or not len(theirs):
        return witness
    added, missed = (
        beats[np.abs(nearest(others.beats, beats) - beats) > SAME_BEAT_S * fs]
        for beats, others in ((own, better), (theirs, witness))
    )
    slips, reach = np.sort(np.concatenate([added, missed])), SLIPS_WITHIN_S * fs
    if len(slips) < SLIPS:
        return witness
    runs = np.array([slips[: 1 - SLIPS], slips[SLIPS - 1 :]]).T
    doubted = samples_of(runs[runs[:, 1] - runs[:, 0] < reach] + [-reach / 2, reach / 2])
    return replace(witness, trusted=witness.trusted & ~mask_of(doubted, len(both)))


def _delay(witness: Witness, reference: Witness, fs: float) -> float:
    if not len(reference.beats):
        return 0.0
    apart = witness.beats - nearest(reference.beats, witness.beats)
    apart = apart[np.abs(apart) <= SAME_BEAT_S * fs]
    return float(median(apart)) if len(apart) else 0.0


def _pooled_beats(witnesses: Sequence[Witness], delays: Array, fs: float) -> Array:
    """The peaks of the leads' mean energy, each lead weighted by how far it can be believed."""
    energy, total = np.zeros((2, len(witnesses[0].envelope)), np.float32)
    for witness, delay in zip(witnesses, samples_of(delays).tolist(), strict=True):
        weight = (witness.trusted + np.float32(HEARSAY)) * np.float32(witness.quality + 1) ** 2
        energy += weight * np.roll(witness.envelope, -delay) ** 2
        total += weight
    return envelopes.peaks(np.sqrt(energy / total), fs)

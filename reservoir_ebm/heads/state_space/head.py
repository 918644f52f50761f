"""The state-space energy head: the ECG paper's two observers, and a refit on the recording."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool1d
from torch.nn.utils.rnn import pad_sequence

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.errors import InputError
from reservoir_ebm.heads.base import Head
from reservoir_ebm.heads.negatives import PAPER_NEGATIVES, Negatives, checked_negatives, margin_loss
from reservoir_ebm.heads.state_space.observer import STD_FLOOR, Observer
from reservoir_ebm.heads.state_space.refit.misfit import INTERVAL
from reservoir_ebm.heads.state_space.refit.model import Refit
from reservoir_ebm.heads.state_space.refit.states import States
from reservoir_ebm.heads.state_space.tracks import Track
from reservoir_ebm.heads.state_space.windows import Window, windows_of
from reservoir_ebm.heads.strip import Completion, Strip
from reservoir_ebm.reservoirs import Reservoir, hilbert_features

BETA_GRID = 11
GAPS_AT_ONCE = 32


@dataclass(frozen=True)
class Encoded:
    """A batch of windows, and their features forward and backward in time.

    The refit's `states` are large, so they are kept only once the batch has been completed.
    """

    reservoir: Reservoir
    strips: Sequence[Strip]
    windows: list[Window]
    tracks: list[Track]
    states: list[States] = field(default_factory=list)


class StateSpaceHead(Head[Encoded]):
    """The defaults are the paper's; `conf/head/state_space.yaml` explains each setting."""

    signal_stats: Tensor  # mean and standard deviation of y
    beta: Tensor  # the model's weight against the line, at the gap's edges and at its centre

    def __init__(
        self,
        *,
        fs: float = 100.0,
        window: int = 256,
        masking: str = "zero",
        mask_input: float = 0.0,
        centred: bool = False,
        hilbert: bool = True,
        pca: bool = False,
        pca_variance: float = 0.9,
        pca_min_components: int = 8,
        kappa: float = 0.3,
        rank: int = 4,
        clamp: float = 8.0,
        energy: str = "quadratic",
        student_nu: float = 3.0,
        scope: str = "window",
        transition: str = "ridge",
        ridge: float = 1e-3,
        reweightings: int = 0,
        max_radius: float = 0.99,
        max_norm: float = 10.0,
        max_log_scale: float = 3.0,
        negatives: Sequence[str] = PAPER_NEGATIVES,
        margin: float = 2.0,
        contrastive_weight: float = 1.0,
        decoder_weight: float = 0.4,
        teacher_weight: float = 0.4,
        teacher_steps: int = 3,
        l2_weight: float = 1e-5,
        rollout_weight: float = 0.0,
        refit: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        for name, value, choices in (
            ("masking", masking, ("zero", "line")),
            ("energy", energy, ("quadratic", "student_t")),
            ("scope", scope, ("window", "gap")),
            ("transition", transition, ("ridge", "hold")),
        ):
            if value not in choices:
                raise InputError(f"head.{name} is {value!r}; choose {' or '.join(choices)}")
        self.fs, self.window, self.masking, self.centred = fs, window, masking, centred
        self.mask_input, self.hilbert, self.scope = mask_input, hilbert, scope
        self.pca = (pca_variance if pca else None, pca_min_components)
        self.rank, self.transition, self.ridge = rank, transition, ridge
        self.reweightings = reweightings
        self.limits = (max_radius, max_norm, max_log_scale)
        self.negatives = checked_negatives(negatives)
        self.margin, self.teacher_steps = margin, teacher_steps
        self.loss_weights = {
            "contrastive": contrastive_weight,
            "decoder": decoder_weight,
            "teacher": teacher_weight,
            "l2": l2_weight,
            "rollout": rollout_weight,
        }
        self.inputs = 2 if mask_input else 1
        self.refit = None if refit is None else Refit(fs, student_nu, **refit)
        self.reach_s = max(window / fs, self.refit.reach_s if self.refit else 0)
        nu = student_nu if energy == "student_t" else None
        self.ahead, self.behind = Observer(kappa, clamp, nu), Observer(kappa, clamp, nu)
        self.register_buffer("signal_stats", torch.tensor([0.0, 1.0]))
        self.register_buffer("beta", torch.ones(2))

    @property
    def observers(self) -> tuple[Observer, Observer]:
        return self.ahead, self.behind

    @torch.no_grad()
    def start(
        self, reservoir: Reservoir, batches: Sequence[tuple[Sequence[Strip], Sequence[Array]]]
    ) -> None:
        strips = [strip for strips, _ in batches for strip in strips]
        windows = self._windows(strips)
        truths = [truth for _, truths in batches for truth in truths]
        whole = np.concatenate([window.sample(truths[window.index]) for window in windows])
        self.signal_stats = self._tensor(np.array([whole.mean(), max(whole.std(), STD_FLOOR)]))
        for backward, observer in enumerate(self.observers):
            raw, extra = self._raw_track(reservoir, windows, bool(backward))
            observer.fit_features(raw.h[raw.real], extra[raw.real], *self.pca)
            track = raw.with_features(observer.features(raw.h, extra))
            y = track.align(self._truth(windows, truths))
            if self.transition == "ridge":
                observer.fit_transition(track.h, y, self.rank, self.ridge)
            else:
                observer.hold_features(self.rank)
            observer.constrain(*self.limits)
            p, _ = observer.follow(track.h, y, track.h[:, 0], y[:, 0])
            rows = track.real if self.scope == "window" else track.hidden
            observer.fit_emission(p[rows], y[rows], self.ridge, self.reweightings)
        self.constrain()
        if self.refit:
            self.refit.start(reservoir, strips, self.pca)

    def encode(self, reservoir: Reservoir, strips: Sequence[Strip]) -> Encoded:
        return self._encode(reservoir, strips, self._windows(strips))

    def losses(
        self, features: Encoded, truths: Sequence[Array], generator: torch.Generator
    ) -> dict[str, Tensor]:
        truth = self._truth(features.windows, truths)
        each = [
            self._losses(observer, track, track.align(truth), generator)
            for observer, track in zip(self.observers, features.tracks, strict=True)
        ]
        terms = {name: (each[0][name] + each[1][name]) / 2 for name in each[0]}
        total = torch.stack([self.loss_weights[name] * term for name, term in terms.items()]).sum()
        if self.refit:
            own = self.refit.losses(features.reservoir, features.strips, self.negatives, generator)
            total, terms = total + own.pop("refit"), terms | own
        return terms | {"loss": total}

    @torch.no_grad()
    def complete(self, features: Encoded) -> list[Completion]:
        if not self.refit:
            return self._observed(features)
        if not features.states:
            features.states.extend(
                self.refit.encode(features.reservoir, s) for s in features.strips
            )
        return [
            done
            for strip, states in zip(features.strips, features.states, strict=True)
            for done in self._refitted(self.refit, features.reservoir, strip, states, False)
        ]

    @torch.no_grad()
    def fill(
        self, reservoir: Reservoir, strips: Sequence[Strip], draft: bool = False
    ) -> list[Completion]:
        if not (refit := self.refit):
            return [done for strip in strips for done in self._observe(reservoir, strip)]
        return [
            done
            for strip in strips
            for done in self._refitted(
                refit, reservoir, strip, refit.encode(reservoir, strip), not draft
            )
        ]

    def _refitted(
        self, refit: Refit, reservoir: Reservoir, strip: Strip, states: States, members: bool
    ) -> list[Completion]:
        """The observers run only for gaps with too little around them to refit on."""
        refitted = refit.complete(states, members)
        lacking = np.array([trust < 1 for _, trust in refitted], bool)
        learned = iter(self._observe(reservoir, replace(strip, gaps=strip.gaps[lacking])))
        return [
            done if trust == 1 else _mixed(done, next(learned), trust) for done, trust in refitted
        ]

    def _observed(self, features: Encoded) -> list[Completion]:
        windows, (mean, std) = features.windows, self.signal_stats.tolist()
        residuals, disagreements = self._residuals(features)
        low, high = self.beta.tolist()
        residuals = [
            residual * (low + (high - low) * _triangle(len(residual))) for residual in residuals
        ]
        fills = [
            (window.line() + residual - mean) / std
            for window, residual in zip(windows, residuals, strict=True)
        ]
        energy = torch.zeros(len(windows), device=self.beta.device)
        entries = []
        for observer, track in zip(self.observers, features.tracks, strict=True):
            y = track.align_gaps([self._tensor(fill) for fill in fills])
            entries.append((track.inside_gap(track.h), *track.entry(observer)))
            energy += track.gap_energy(observer, y, *entries[-1][1:]) / 2
        completions = []
        for row, (window, residual, disagreement, value) in enumerate(
            zip(windows, residuals, disagreements, energy.tolist(), strict=True)
        ):
            values = window.strip.values[slice(*window.gap)] + window.stretch(residual, pinned=True)
            width = window.stretch(
                std * 0.5 + disagreement / 2 + np.abs(residual) / 2, pinned=False
            )
            bridge = window.strip.values[slice(*window.gap)].copy()
            own = [(h[row, : len(residual)].clone(), s[row], y[row]) for h, s, y in entries]
            energy_of = partial(self._energy_of, bridge, window.line(), own)
            completions.append(Completion(values, width, width, value, energy_of=energy_of))
        return completions

    def _energy_of(
        self, bridge: Array, line: Array, entries: Sequence[tuple[Tensor, ...]], values: Tensor
    ) -> Tensor:
        """The observers' mean energy. Each entry is h in the gap, and s and y just before it."""
        mean, std = self.signal_stats.tolist()
        residual = (self.tensor(values) - self.tensor(bridge)).reshape(-1, 1, len(bridge))
        y = (adaptive_avg_pool1d(residual, len(line))[:, 0] + self.tensor(line) - mean) / std
        energies = []
        for observer, own, entry in zip(self.observers, (y, y.flip(1)), entries, strict=True):
            h, state, last = (each.expand(len(y), *each.shape).clone() for each in entry)
            energies.append(observer.energy(h, own, observer.follow(h, own, state, last)[0]))
        return torch.stack(energies).mean((0, 2)).reshape(values.shape[:-1]).to(values)

    def _observe(self, reservoir: Reservoir, strip: Strip) -> list[Completion]:
        windows = self._windows([strip])
        order = sorted(range(len(windows)), key=lambda index: len(windows[index].values))
        done: dict[int, Completion] = {}
        for first in range(0, len(order), GAPS_AT_ONCE):
            batch = order[first : first + GAPS_AT_ONCE]
            features = self._encode(reservoir, [strip], [windows[index] for index in batch])
            done.update(zip(batch, self._observed(features), strict=True))
        return [done[index] for index in range(len(windows))]

    def constrain(self) -> None:
        for observer in self.observers:
            observer.constrain(*self.limits)

    @torch.no_grad()
    def tune(self, batches: Sequence[tuple[Encoded, Sequence[Array]]]) -> dict[str, float]:
        """Choose β_min ≤ β_max on a grid, for the lowest mean error of a gap."""
        rows = []
        for features, truths in batches:
            for window, residual in zip(
                features.windows, self._residuals(features)[0], strict=True
            ):
                wanted = window.sample(truths[window.index])[window.start : window.stop]
                share = np.full(len(residual), 1 / len(residual))
                rows.append([residual, wanted - window.line(), _triangle(len(residual)), share])
        residual, wanted, triangle, share = np.concatenate(rows, axis=1)
        grid = np.linspace(0, 1, BETA_GRID)
        low, high = min(
            ((low, high) for low in grid for high in grid if low <= high),
            key=lambda b: share @ np.abs(residual * (b[0] + (b[1] - b[0]) * triangle) - wanted),
        )
        self.beta = self._tensor(np.array([low, high]))
        return {"beta_min": float(low), "beta_max": float(high)}

    def tuned(self) -> dict[str, float]:
        low, high = self.beta.tolist()
        return {"beta_min": round(low, 3), "beta_max": round(high, 3)}

    def drive(self, strip: Strip) -> Tensor:
        return self._drive(self._windows([strip])[0])

    def _windows(self, strips: Sequence[Strip]) -> list[Window]:
        return [
            window
            for index, strip in enumerate(strips)
            for window in windows_of(strip, index, self.fs, self.window, self.centred)
        ]

    def _tensor(self, values: Array) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.beta.device)

    def _standard(self, values: Array) -> Tensor:
        mean, std = self.signal_stats.tolist()
        return self._tensor((values - mean) / std)

    def _truth(self, windows: list[Window], truths: Sequence[Array]) -> list[Tensor]:
        return [self._standard(window.sample(truths[window.index])) for window in windows]

    def _drive(self, window: Window) -> Tensor:
        hidden = np.zeros(len(window.values))
        hidden[window.start : window.stop] = 1
        masked = window.values * (1 - hidden) if self.masking == "zero" else window.values
        channels = [self._standard(masked), self._tensor(hidden * self.mask_input)]
        return torch.stack(channels[: self.inputs], -1)

    def _raw_track(
        self, reservoir: Reservoir, windows: list[Window], backward: bool
    ) -> tuple[Track, Tensor]:
        """The reservoir's states as a track, and the Hilbert features that go beside them."""
        drives = [self._drive(window).flip([0] if backward else []) for window in windows]
        track = Track.of(reservoir, windows, drives, backward, whole=self.scope == "window")
        if not self.hilbert:
            return track, track.h[..., :0]
        runs = (torch.stack(list(run))[..., 0] for _, run in groupby(drives, len))
        extra = [row for run in runs for row in hilbert_features(run)]
        return track, track.crop(pad_sequence(extra, batch_first=True))

    def _encode(
        self, reservoir: Reservoir, strips: Sequence[Strip], windows: list[Window]
    ) -> Encoded:
        tracks = []
        for backward, observer in enumerate(self.observers):
            raw, extra = self._raw_track(reservoir, windows, bool(backward))
            tracks.append(raw.with_features(observer.features(raw.h, extra)))
        return Encoded(reservoir, strips, windows, tracks)

    def _losses(
        self, observer: Observer, track: Track, y: Tensor, generator: torch.Generator
    ) -> dict[str, Tensor]:
        p, _ = observer.follow(track.h, y, track.h[:, 0], y[:, 0])
        states = p.lerp(track.h, observer.kappa)
        scored = track.real if self.scope == "window" else track.hidden
        entry, last = track.before_gap(states), track.before_gap(y)
        truth = track.inside_gap(y)
        right = track.gap_mean(
            observer.energy(track.inside_gap(track.h), truth, track.inside_gap(p))
        )
        ends = last[:, None], track.lengths[:, None]
        negatives = Negatives(truth, truth, *ends, self.fs, generator, noise_size=1.0)
        wrong = track.gap_energy(observer, negatives.drawn(self.negatives), entry, last)
        terms = {
            "contrastive": margin_loss(right, wrong, self.margin),
            "decoder": (observer.emit(p) - y)[scored].square().mean(),
            "teacher": track.teacher_error(observer, states, y, self.teacher_steps, generator),
            "l2": observer.size(),
        }
        if self.loss_weights["rollout"]:
            rolled = observer.roll(track.inside_gap(track.h), entry, last)
            terms["rollout"] = track.gap_mean((rolled - truth).abs()).mean()
        return terms

    def _residuals(self, features: Encoded) -> tuple[list[Array], list[Array]]:
        """Per gap: the cross-faded rollouts less the line, and how far the two disagree."""
        mean, std = self.signal_stats
        ahead, behind = (
            (observer.roll(track.inside_gap(track.h), *track.entry(observer)) * std + mean)
            .double()
            .cpu()
            .numpy()
            for observer, track in zip(self.observers, features.tracks, strict=True)
        )
        residuals, disagreements = [], []
        for window, onward, back in zip(features.windows, ahead, behind, strict=True):
            size = window.stop - window.start
            onward, back = onward[:size], back[:size][::-1]
            left, right = window.sides
            fade = np.arange(1, size + 1) / (size + 1) if left == right else float(right)
            residuals.append((1 - fade) * onward + fade * back - window.line())
            disagreements.append(np.abs(onward - back))
        return residuals, disagreements


def _mixed(refitted: Completion, learned: Completion, trust: float) -> Completion:
    """Its spread holds the two's disagreement."""
    values, below, above = (
        trust * getattr(refitted, name) + (1 - trust) * getattr(learned, name)
        for name in ("values", "below", "above")
    )
    apart = 2 * trust * (1 - trust) * np.abs(refitted.values - learned.values)
    spread = (below + above) / INTERVAL + apart
    return Completion(
        values,
        below + apart,
        above + apart,
        float(spread.mean()) ** 2,
        features=refitted.features,
    )


def _triangle(size: int) -> Array:
    """0 just outside a gap of this size, 1 at its centre."""
    return 1 - np.abs(np.linspace(-1, 1, size + 2)[1:-1])

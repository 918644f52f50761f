"""The observers' training, and the cross-faded rollouts with which they fill a gap."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool1d
from torch.nn.utils.rnn import pad_sequence

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.ragged import padded_batches
from reservoir_ebm.core.validation import check_choice
from reservoir_ebm.heads.base import Head
from reservoir_ebm.heads.negatives import PAPER_NEGATIVES, Negatives, checked_negatives, margin_loss
from reservoir_ebm.heads.observers.observer import STD_FLOOR, Observer
from reservoir_ebm.heads.observers.tracks import Track
from reservoir_ebm.heads.observers.windows import Window, windows_of
from reservoir_ebm.heads.strip import Completion, Strip
from reservoir_ebm.reservoirs import Reservoir, hilbert_features

BETA_GRID = 11
STEPS_AT_ONCE = 8192


@dataclass(frozen=True)
class Encoded:
    """A batch of windows, and their features forward and backward in time."""

    windows: list[Window]
    tracks: list[Track]


class ObserverHead(Head[Encoded]):
    """The defaults are the paper's; `conf/head/observers.yaml` explains each setting."""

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
    ) -> None:
        super().__init__()
        check_choice("head.masking", masking, ("zero", "line"))
        check_choice("head.energy", energy, ("quadratic", "student_t"))
        check_choice("head.scope", scope, ("window", "gap"))
        check_choice("head.transition", transition, ("ridge", "hold"))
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
        self.reach_s = window / fs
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
        self.signal_stats = self.tensor(np.array([whole.mean(), max(whole.std(), STD_FLOOR)]))
        for backward, observer in enumerate(self.observers):
            raw, extra = self._raw_track(reservoir, windows, bool(backward))
            observer.fit_features(raw.h[raw.real], extra[raw.real], *self.pca)
            track = replace(raw, h=observer.features(raw.h, extra))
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

    def encode(self, reservoir: Reservoir, strips: Sequence[Strip]) -> Encoded:
        return self._encode(reservoir, self._windows(strips))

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
        return terms | {"loss": total}

    @torch.no_grad()
    def complete(self, features: Encoded) -> list[Completion]:
        windows, std = features.windows, self.signal_stats[1].item()
        residuals, disagreements = self._residuals(features)
        beta = self.beta.tolist()
        residuals = [residual * _weight(_triangle(len(residual)), *beta) for residual in residuals]
        fills = [self._standard(w.line() + r) for w, r in zip(windows, residuals, strict=True)]
        energy = torch.zeros(len(windows), device=self.beta.device)
        entries = []
        for observer, track in zip(self.observers, features.tracks, strict=True):
            y = track.align_gaps(fills)
            entries.append((track.inside_gap(track.h), *track.entry(observer)))
            energy += track.gap_energy(observer, y, *entries[-1][1:]) / 2
        completions = []
        for row, (window, residual, disagreement, value) in enumerate(
            zip(windows, residuals, disagreements, energy.tolist(), strict=True)
        ):
            bridge = window.strip.values[slice(*window.gap)].copy()
            values = bridge + window.stretch(residual, pinned=True)
            width = window.stretch((std + disagreement + np.abs(residual)) / 2, pinned=False)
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

    def fill(
        self, reservoir: Reservoir, strips: Sequence[Strip], draft: bool = False
    ) -> list[Completion]:
        """Windows of about one length go together, so that little is padding."""
        windows = self._windows(strips)
        done: dict[int, Completion] = {}
        for rows in padded_batches(np.array([len(w.values) for w in windows]), STEPS_AT_ONCE):
            features = self._encode(reservoir, [windows[row] for row in rows])
            done.update(zip(rows.tolist(), self.complete(features), strict=True))
        return [done[row] for row in range(len(windows))]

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
            key=lambda beta: share @ np.abs(residual * _weight(triangle, *beta) - wanted),
        )
        self.beta = self.tensor(np.array([low, high]))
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

    def _standard(self, values: Array) -> Tensor:
        mean, std = self.signal_stats.tolist()
        return self.tensor((values - mean) / std)

    def _truth(self, windows: list[Window], truths: Sequence[Array]) -> list[Tensor]:
        return [self._standard(window.sample(truths[window.index])) for window in windows]

    def _drive(self, window: Window) -> Tensor:
        hidden = np.zeros(len(window.values))
        hidden[window.start : window.stop] = 1
        masked = window.values * (1 - hidden) if self.masking == "zero" else window.values
        channels = [self._standard(masked), self.tensor(hidden * self.mask_input)]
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

    def _encode(self, reservoir: Reservoir, windows: list[Window]) -> Encoded:
        tracks = []
        for backward, observer in enumerate(self.observers):
            raw, extra = self._raw_track(reservoir, windows, bool(backward))
            tracks.append(replace(raw, h=observer.features(raw.h, extra)))
        return Encoded(windows, tracks)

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


def _weight(triangle: Array, low: float, high: float) -> Array:
    return low + (high - low) * triangle


def _triangle(size: int) -> Array:
    """0 just outside a gap of this size, 1 at its centre."""
    return 1 - np.abs(np.linspace(-1, 1, size + 2)[1:-1])

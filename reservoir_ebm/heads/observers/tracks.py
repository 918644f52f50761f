"""A batch of windows as one observer meets them: in its direction of time, padded to one length."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from reservoir_ebm.heads.observers.observer import Observer
from reservoir_ebm.heads.observers.windows import Window
from reservoir_ebm.reservoirs import Reservoir

WARM_UP = 16  # steps before a gap; an observer with κ = 0.3 forgets its start within them
ROWS = 64  # windows run at once, so that only the steps that are kept pile up
TEACHER_STRIDE = 8  # teacher forcing starts from every so many steps


@dataclass(frozen=True)
class Track:
    """Features `h`, (batch, time, features), and the masked signal `y`, (batch, time).

    Step t of row b is step `steps[b, t]` of its window, or padding where `real` is false.
    The gap is `lengths` steps from `starts`.
    """

    h: Tensor
    y: Tensor
    steps: Tensor
    real: Tensor
    starts: Tensor
    lengths: Tensor
    backward: bool

    @classmethod
    def of(
        cls,
        reservoir: Reservoir,
        windows: list[Window],
        drives: list[Tensor],
        backward: bool,
        whole: bool,
    ) -> "Track":
        """Run the reservoir; keep `whole` windows, or else the gaps and a warm-up before them."""
        drive = pad_sequence(drives, batch_first=True)
        rows = [
            (len(w.values), len(w.values) - w.stop if backward else w.start, w.stop - w.start)
            for w in windows
        ]
        sizes, starts, lengths = torch.tensor(rows, device=drive.device).T
        first = (starts - WARM_UP).clamp(max=0) if whole else starts - WARM_UP
        last = sizes if whole else starts + lengths
        steps = first[:, None] + torch.arange(int((last - first).max()), device=drive.device)
        real = (steps >= 0) & (steps < last[:, None])
        steps = torch.minimum(steps.clamp(min=0), last[:, None] - 1)
        parts = zip(drive[:, : int(last.max())].split(ROWS), steps.split(ROWS), strict=True)
        h = torch.cat([_pick(reservoir(part), kept) for part, kept in parts])
        return cls(h, _pick(drive[..., 0], steps), steps, real, starts - first, lengths, backward)

    @property
    def hidden(self) -> Tensor:
        """(batch, time): true inside the gap."""
        since = torch.arange(self.y.shape[1], device=self.y.device) - self.starts[:, None]
        return (since >= 0) & (since < self.lengths[:, None])

    def crop(self, rows: Tensor) -> Tensor:
        """Padded windows, already in this direction of time -> (batch, time, ...)."""
        return _pick(rows, self.steps)

    def align(self, windows: list[Tensor]) -> Tensor:
        """Whole windows in forward time -> (batch, time)."""
        return self.crop(self.align_gaps(windows))

    def align_gaps(self, gaps: list[Tensor]) -> Tensor:
        """Gaps in forward time -> (batch, longest gap)."""
        return pad_sequence([g.flip(0) if self.backward else g for g in gaps], batch_first=True)

    def before_gap(self, rows: Tensor) -> Tensor:
        """(batch, time, ...) -> (batch, ...), at the last step before the gap."""
        return _pick(rows, self.starts[:, None] - 1)[:, 0]

    def inside_gap(self, rows: Tensor) -> Tensor:
        """(batch, time, ...) -> (batch, longest gap, ...)."""
        steps = self.starts[:, None] + torch.arange(int(self.lengths.max()), device=rows.device)
        return _pick(rows, steps.clamp(max=rows.shape[1] - 1))

    def gap_mean(self, values: Tensor) -> Tensor:
        """(batch, longest gap) -> (batch,)."""
        inside = torch.arange(values.shape[1], device=values.device) < self.lengths[:, None]
        return (values * inside).sum(1) / self.lengths

    def entry(self, observer: Observer) -> tuple[Tensor, Tensor]:
        """The observer's state, and the last value it saw, as it reaches the gap."""
        steps = self.starts[:, None] + torch.arange(-WARM_UP, 0, device=self.y.device)
        h, y = _pick(self.h, steps), _pick(self.y, steps)
        return observer.follow(h, y, h[:, 0], y[:, 0])[1], y[:, -1]

    def gap_energy(self, observer: Observer, y: Tensor, state: Tensor, last: Tensor) -> Tensor:
        """The mean energy, (batch,), of completions `y`, (batch, longest gap)."""
        h = self.inside_gap(self.h)
        return self.gap_mean(observer.energy(h, y, observer.follow(h, y, state, last)[0]))

    def teacher_error(
        self, observer: Observer, states: Tensor, y: Tensor, steps: int, generator: torch.Generator
    ) -> Tensor:
        """The squared error of rollouts of 1 to `steps` steps from the true signal."""
        phase = int(torch.randint(TEACHER_STRIDE, (), generator=generator))
        origins = torch.arange(phase, y.shape[1] - steps, TEACHER_STRIDE, device=y.device)
        ahead = origins[:, None] + torch.arange(1, steps + 1, device=y.device)
        rolled = observer.roll(
            self.h[:, ahead].flatten(0, 1),
            states[:, origins].flatten(0, 1),
            y[:, origins].flatten(),
        )
        real = self.real[:, ahead].flatten(0, 1)
        squares = (rolled - y[:, ahead].flatten(0, 1)).square()
        return (squares * real).sum() / real.sum().clamp(min=1)


def _pick(rows: Tensor, steps: Tensor) -> Tensor:
    """`rows[b, steps[b, t]]` for every b and t."""
    flat = steps + rows.shape[1] * torch.arange(len(rows), device=rows.device)[:, None]
    return rows.flatten(0, 1).index_select(0, flat.flatten()).view(*steps.shape, *rows.shape[2:])

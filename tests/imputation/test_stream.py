import tracemalloc

import numpy as np
import pytest

from reservoir_ebm.evaluation.baselines import linear
from reservoir_ebm.heads.neighbours import carrying

FS = 360
GAPS = [(0, 20), (4000, 4100), (4200, 4210), (6000, 6700), (8000, 10500), (12000, 12001)]


def streamed(model, signal, step):
    stream = model.stream(FS)
    parts = [stream.push(signal[at : at + step]) for at in range(0, len(signal), step)]
    return [*parts, stream.close()]


def test_intact_signal_passes_straight_through(default_model, heartbeat):
    stream = default_model.stream(FS)
    for chunk in np.split(heartbeat[:30000], [1, 8, 400, 29000]):
        np.testing.assert_array_equal(stream.push(chunk), chunk)
    assert len(stream.close()) == 0


def test_a_gap_is_final_a_second_after_its_end(default_model, steady, hide):
    stream, damaged = default_model.stream(FS), hide(steady, (7000, 7300))
    assert len(stream.push(damaged[:7300])) == 7000
    part = stream.push(damaged[7300:7660])
    assert (part.start, len(part), len(part.gaps)) == (7000, 660, 1)
    line = np.abs(linear(damaged, FS) - steady)[7000:7300].mean()
    assert np.abs(part.signal[:300] - steady[7000:7300]).mean() < 0.4 * line


def test_the_size_of_pushes_changes_nothing(default_model, heartbeat, hide):
    truth = np.stack([heartbeat[:14400], heartbeat[5:14405] ** 2], 1)
    damaged = np.stack([hide(truth[:, 0], *GAPS), hide(truth[:, 1], (6500, 6800), (-9, None))], 1)
    runs = [streamed(default_model, damaged, step) for step in (7, 1000, 14400)]
    signals = [np.concatenate(parts) for parts in runs]
    for signal, parts in zip(signals, runs, strict=True):
        np.testing.assert_array_equal(signal, signals[0])
        gaps = sorted((gap.lead, gap.start, gap.stop) for part in parts for gap in part.gaps)
        assert gaps == [(0, *gap) for gap in GAPS] + [(1, 6500, 6800), (1, 14391, 14400)]
    seen = ~np.isnan(damaged)
    np.testing.assert_array_equal(signals[0][seen], truth[seen])
    assert np.isnan(signals[0][8000:10500, 0]).all()
    assert np.isfinite(signals[0][20:8000]).all()


def test_memory_stays_constant(default_model, heartbeat, hide):
    stream, chunk, sizes = default_model.stream(FS), hide(heartbeat, (5000, 5050)), []
    stream.push(chunk)
    tracemalloc.start()
    for _ in range(6):
        stream.push(chunk)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[1] < chunk.nbytes / 4


def test_bad_pushes_are_refused(default_model):
    stream = default_model.stream(FS)
    stream.push(np.zeros((5, 2)))
    with pytest.raises(ValueError, match=r"takes \(samples, 2\)"):
        stream.push(np.zeros(5))
    with pytest.raises(ValueError, match="infinite"):
        stream.push(np.full((5, 2), np.inf))
    stream.close()
    with pytest.raises(ValueError, match="closed"):
        stream.push(np.zeros((5, 2)))


def test_only_what_changed_is_encoded_again(default_model, heartbeat, hide, monkeypatch):
    damaged = hide(heartbeat[:43200], *((at, at + 100) for at in range(25000, 42000, 1500)))
    reservoir, steps = default_model.model.reservoir, []
    run = reservoir.run_projected
    monkeypatch.setattr(
        reservoir, "run_projected", lambda drive, *a: steps.append(drive.shape[1]) or run(drive, *a)
    )
    carried = np.concatenate(streamed(default_model, damaged, 360))
    assert np.median(steps) < steps[0] / 4
    monkeypatch.setattr(carrying, "_unchanged", lambda *_: 0)
    afresh = np.concatenate(streamed(default_model, damaged, 360))
    errors = [np.abs(each - heartbeat[:43200]).sum() for each in (carried, afresh)]
    assert errors[0] == pytest.approx(errors[1], rel=0.1)


def test_a_stream_follows_a_lead_that_is_turned_over(default_model, steady, hide):
    truth = np.r_[steady, -3 * steady, -3 * steady]
    gaps = [(at, at + 200) for at in range(3000, len(truth) - 1000, 2500)]
    filled = np.concatenate(streamed(default_model, hide(truth, *gaps), 360))
    late = slice(len(steady) + 5000, None)
    line = linear(hide(truth, *gaps), FS)
    assert np.abs(filled - truth)[late].sum() < 0.4 * np.abs(line - truth)[late].sum()


def test_a_push_may_be_reused_by_its_caller(default_model, heartbeat):
    chunk = heartbeat[:36].copy()
    part = default_model.stream(FS).push(chunk)
    chunk[:] = 0
    np.testing.assert_array_equal(part, heartbeat[:36])

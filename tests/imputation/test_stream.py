import tracemalloc

import numpy as np
import pytest

from reservoir_ebm.evaluation.baselines import linear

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

"""Stamps as real clocks give them: the rate is found, and the lost samples, and no others."""

from pathlib import Path

import numpy as np
import pytest

from reservoir_ebm.core.spans import spans_of
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.clock.placing import Clock


def lose(stamps, *spans):
    return np.delete(stamps, [n for start, stop in spans for n in range(start, stop)])


def found(stamps, unit_s=None, **evidence):
    grid = Clock(Path("x.csv"), **evidence).place(np.asarray(stamps, dtype=float), unit_s)
    return grid.fs, [tuple(gap) for gap in spans_of(np.isnan(grid.spread(np.zeros(len(stamps)))))]


@pytest.mark.parametrize(
    "fs", [100, 128, 130, 256, 300, 360, 450, 500, 512, 600, 720, 800, 1000, 1024, 2000]
)
@pytest.mark.parametrize("rounding", [np.floor, np.rint])
def test_whole_milliseconds_give_the_true_rate(fs, rounding):
    stamps = rounding(np.arange(20 * fs) * 1000 / fs + 0.01)
    assert found(stamps) == (fs, [])
    rate, gaps = found(lose(stamps, (5 * fs, 5 * fs + 40)))
    assert rate == fs
    np.testing.assert_allclose(gaps, [(5 * fs, 5 * fs + 40)], atol=fs // 1001)


@pytest.mark.parametrize("fs", [128, 250, 360, 512, 1000])
def test_a_single_lost_sample_is_found(fs):
    assert found(lose(np.rint(np.arange(9000) * 1000 / fs), (4000, 4001))) == (fs, [(4000, 4001)])


@pytest.mark.parametrize("every", [10, 50])
def test_evenly_spaced_losses_are_still_losses(every):
    spans = [(n, n + 1) for n in range(5, 4990, every)]
    assert found(lose(np.arange(5000) / 250, *spans)) == (250, spans)


@pytest.mark.parametrize("share", [0.3, 0.5])
def test_heavy_packet_loss_does_not_move_the_rate(share):
    lost = np.repeat(np.random.default_rng(0).random(1000) < share, 18)
    lost[:18] = lost[-18:] = False
    fs, gaps = found((np.arange(18000) / 360).round(3)[~lost])
    assert fs == 360
    assert [n for start, stop in gaps for n in range(start, stop)] == np.flatnonzero(lost).tolist()


def test_a_longer_step_between_packets_is_no_gap():
    n = np.arange(8000)
    stamps = n * 0.005 + n // 32 * 0.00042
    fs, gaps = found(lose(stamps, (3200, 3264)))
    assert (fs, gaps) == (pytest.approx(32 / 0.16042, rel=2e-4), [(3200, 3264)])


@pytest.mark.parametrize("fs", [128, 128.6, 129.5, 130.4, 131])
def test_packets_spaced_at_a_nominal_rate_give_the_true_one(fs):
    n = np.arange(73 * 60)
    stamps = n // 73 * 73 / fs + n % 73 / 130
    assert found(lose(stamps, (730, 803))) == (pytest.approx(fs, rel=3e-4), [(730, 803)])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("jitter_s", [0.003, 0.03])
def test_jitter_between_packets_is_no_gap_though_time_steps_back(seed, jitter_s):
    n = np.arange(73 * 100)
    stamps = n / 130 + np.random.default_rng(seed).uniform(-jitter_s, jitter_s, 100)[n // 73]
    fs, gaps = found(lose(stamps, (2920, 2993)))
    assert fs == pytest.approx(130, rel=1e-3)
    np.testing.assert_allclose(gaps, [(2920, 2993)], atol=70 * jitter_s)


@pytest.mark.parametrize("shift_s", [-0.04, 0.04])
def test_one_early_or_late_packet_is_no_gap_and_hides_none(shift_s):
    stamps = np.arange(6000) / 200
    stamps[1000:1020] += shift_s
    fs, gaps = found(lose(stamps, (4000, 4004)))
    assert (fs, gaps) == (pytest.approx(200, rel=1e-3), [(4000, 4004)])


def test_a_clock_that_is_set_back_a_little_keeps_its_rate():
    stamps = np.arange(5000) / 250
    stamps[2500:] -= 0.1
    assert found(stamps) == (250, [])


def test_jitter_on_every_row_is_no_gap():
    stamps = np.arange(6000) / 200 + np.random.default_rng(0).exponential(0.002, 6000)
    assert found(lose(np.maximum.accumulate(stamps), (3000, 3050)), unit_s=1.0) == (
        200,
        [(3000, 3050)],
    )


def test_the_coarse_clock_of_windows_gives_the_rate():
    stamps = np.floor(np.arange(7500) / 250 * 64) / 64
    assert found(stamps.round(3)) == (250, [])


def test_whole_seconds_give_a_rate_but_cannot_place_a_gap():
    stamps = (np.arange(5000) + 100) // 250
    assert found(stamps) == (250, [])
    assert found(lose(stamps, (2400, 2650))) == (250, [(2400, 2650)])
    with pytest.raises(InputError, match="too coarse to say where"):
        found(lose(stamps, (2450, 2550)))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("packet", "delay_s"), [(25, 0.02), (25, 0.03), (10, 0.008), (73, 0.1)])
def test_packets_lost_under_jitter_are_found_whole(seed, packet, delay_s):
    rng, n = np.random.default_rng(seed), np.arange(400 * packet)
    arrivals = np.arange(1, 401) * packet / 250 + rng.exponential(delay_s, 400)
    spans = [(at * packet, (at + count) * packet) for at, count in [(50, 1), (170, 3), (300, 1)]]
    fs, gaps = found(lose(np.maximum.accumulate(arrivals)[n // packet], *spans), 1.0)
    assert fs == pytest.approx(250, rel=2e-3)
    assert np.diff(gaps).tolist() == np.diff(spans).tolist()
    np.testing.assert_allclose(gaps, spans, atol=2 * packet)


def test_a_stall_that_is_made_up_for_is_no_gap():
    arrivals = np.arange(300) / 10 + np.random.default_rng(0).exponential(0.01, 300)
    arrivals[100:120] = arrivals[120] - np.arange(20, 0, -1) / 1000
    assert found(np.repeat(arrivals, 25), 1.0) == (250, [])


@pytest.mark.parametrize("given", [None, 360])
@pytest.mark.parametrize("pace", [0.1, 0.4, 0.7])
def test_the_signal_tells_bursts_from_evenly_lost_packets(given, pace, heartbeat):
    n = np.arange(9000)
    stamps = lose((n // 30 * 30 + n % 30 * pace) / 360, (3000, 3900))
    signal = lose(heartbeat[:9000], (3000, 3900))
    assert found(stamps, 1.0, signal=signal, fs=given) == (360, [(3000, 3900)])
    kept = n % 30 < 30 * pace
    fs, gaps = found(n[kept] / 360, 1.0, signal=heartbeat[:9000][kept], fs=given)
    assert (fs, len(gaps)) == (360, 299)


def test_bursts_that_nothing_tells_from_losses_ask_for_the_rate():
    n = np.arange(9000)
    with pytest.raises(InputError, match=r"lost or stamped in bursts.*--fs"):
        found((n // 30 * 30 + n % 30 / 2) / 360, 1.0)


@pytest.mark.parametrize("share", [0.1, 0.25])
def test_heavy_loss_under_jitter_does_not_move_the_rate(share):
    rng = np.random.default_rng(0)
    arrivals = np.arange(300) / 10 + rng.uniform(0, 0.04, 300)
    kept = (rng.random(300) > share) | (np.abs(np.arange(300) - 150) > 140)
    fs, gaps = found(np.repeat(arrivals[kept], 25), 1.0)
    assert (fs, gaps) == (250, [tuple(span) for span in 25 * spans_of(~kept)])


def test_packets_that_wait_for_a_slot_are_not_lost(heartbeat):
    slots = np.ceil(np.arange(600) * 0.05 / 0.045) * 0.045
    assert found(np.repeat(slots, 18).round(3), 1.0, signal=heartbeat[:10800]) == (360, [])


@pytest.mark.parametrize("seed", range(8))
def test_the_beat_of_the_packets_gives_the_rate_under_loss_and_wide_jitter(seed):
    rng = np.random.default_rng(seed)
    arrivals = np.arange(400) / 10 + rng.uniform(0, 0.08, 400)
    fs, _ = found(np.repeat(arrivals[rng.random(400) > 0.1], 25).round(3), 1.0)
    assert fs == pytest.approx(250, rel=5e-3)


def lossy(fs, packet, share, jitter, heartbeat):
    """Stamps of 600 packets that are late by up to `jitter` of a packet, their signal, and rows."""
    rng = np.random.default_rng([fs, packet, round(100 * share), round(100 * jitter)])
    kept = np.r_[True, rng.random(598) >= share, True]
    arrivals = np.maximum.accumulate((np.arange(600) + rng.uniform(0, jitter, 600))[kept])
    rows = np.repeat(kept, packet)
    signal = np.interp(np.arange(len(rows)) * 360 / fs, np.arange(len(heartbeat)), heartbeat)
    return np.repeat(arrivals * packet / fs, packet).round(4), signal[rows], np.flatnonzero(rows)


@pytest.mark.parametrize("jitter", [0, 0.3, 0.6, 0.8, 1.2, 3])
@pytest.mark.parametrize("share", [0, 0.02, 0.1, 0.3])
@pytest.mark.parametrize(("fs", "packet"), [(130, 18), (250, 25), (360, 1), (512, 5), (1000, 10)])
def test_under_any_loss_and_jitter_the_rate_is_right_or_asked_for(
    fs, packet, share, jitter, heartbeat
):
    stamps, signal, rows = lossy(fs, packet, share, jitter, heartbeat)
    try:
        grid = Clock(Path("x.csv"), signal=signal).place(stamps, 1.0)
    except InputError as refusal:
        assert "--fs" in str(refusal) and jitter > 0.6
        grid = Clock(Path("x.csv"), fs, signal=signal).place(stamps, 1.0)
    assert grid.fs == pytest.approx(fs, rel=5e-3)
    places = grid.samples_of(np.arange(len(rows)))
    assert np.abs(places - rows).max() <= 20 * jitter * packet
    assert jitter > 0.6 or np.mean(places == rows) > 0.95

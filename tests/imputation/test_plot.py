import io

import numpy as np
import pytest

from reservoir_ebm.core.gaps import Fill, Gap
from reservoir_ebm.imputation.drawing import COLOURS, MEASURED, envelope, quality
from reservoir_ebm.imputation.plot import plot_fills


def test_the_least_trusted_gaps_are_drawn_and_no_fill_looks_measured():
    signal, fills = np.sin(np.arange(9000) / 30), []
    for start, error, verdict in [
        (0, 0.1, "reliable"),
        (3000, 0.2, "uncertain"),
        (3200, 0.4, "uncertain"),
    ]:
        signal[start : start + 50] = values = np.full(50, 7.0)
        fills.append(
            Fill(Gap(0, start, start + 50, 0.0, error, verdict), values, values - 1, values + 1)
        )
    figure = plot_fills(signal, 250, fills, gaps=2, leads=["$II^"], unit="mV")
    figure.savefig(io.BytesIO(), dpi=30)
    _, *close_ups = figure.axes
    assert [axes.get_title("left") for axes in close_ups] == [
        "$II^: 0.2 s, uncertain, expected error 0.4 mV",
        "$II^: 0.2 s, uncertain, expected error 0.2 mV",
    ]
    highest = {line.get_color(): np.nanmax(line.get_ydata()) for line in close_ups[0].lines}
    assert highest[MEASURED] <= 1
    assert highest[COLOURS["uncertain"]] == 7


def test_thinning_a_signal_loses_no_peak():
    signal = np.zeros(100_000)
    signal[[123, 77_777]] = 5, -3
    at, points = envelope(signal, 100)
    assert (len(at), points.max(), points.min()) == (200, 5, -3)
    assert abs(at[points.argmin()] - 77_777) < 1000


@pytest.mark.parametrize("kind", ["ecg", "other"])
def test_a_huge_artefact_does_not_dwarf_the_signal(default_model, steady, kind):
    signal = steady.copy()
    signal[7200:7900] += 50 * np.random.default_rng(0).standard_normal(700)
    signal[8000:8100] = np.nan
    for axes in default_model.impute(signal, 360, kinds=kind).plot().axes:
        low, high = axes.get_ylim()
        assert low < steady.min() + 0.1 < steady.max() - 0.1 < high < low + 8 * np.ptp(steady)


def test_quality_is_the_share_measured_at_each_time():
    shares = quality(np.array([[150, 300], [5900, 6000]]), 6000)
    assert shares.tolist() == [1, 0.5, 0, *[1] * 56, 0]

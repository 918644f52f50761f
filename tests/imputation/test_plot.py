import io

import numpy as np

from reservoir_ebm.core.gaps import Fill, Gap
from reservoir_ebm.imputation.plot import COLOURS, MEASURED, envelope, plot_fills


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

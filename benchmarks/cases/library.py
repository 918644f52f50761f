"""The Python interface: ways to fill, what is done with a fill, and dynamics."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from measure import ONCE, Case, Works

import reservoir_ebm
from cases.inputs import ECG_FS, ecg, recording

MINUTE_S, CLINIC_FS = 60, 500
PACKET_S, PUSH_S, DRAWS = 0.05, 0.1, 20


def _sixths(seconds: float, leads: int = 1) -> np.ndarray:
    """The first lead loses one second in six."""
    signal = ecg(seconds, leads=leads)
    signal[np.arange(len(signal)) // ECG_FS % 6 == 3, 0] = np.nan
    return signal


def _packets(seconds: float) -> np.ndarray:
    signal = ecg(seconds)
    packets = signal[ECG_FS:-ECG_FS].reshape(-1, round(PACKET_S * ECG_FS))
    packets[np.random.default_rng(0).random(len(packets)) < 0.3] = np.nan
    return signal


def _all_at_once(leads: int) -> np.ndarray:
    signal = ecg(10, CLINIC_FS, leads)
    signal[4 * CLINIC_FS : 5 * CLINIC_FS] = np.nan
    return signal


def _printout(seconds: float) -> np.ndarray:
    """Three leads at a time for 2.5 s each, and one throughout."""
    signal, leads = ecg(seconds, CLINIC_FS, 12), np.arange(12)
    column = np.arange(len(signal))[:, None] // (2.5 * CLINIC_FS) % 4
    return np.where((column == leads // 3) | (leads == 1), signal, np.nan)


def _fill(
    signal: Callable[[int], np.ndarray], fs: int = ECG_FS, model: str = "default", **options: Any
) -> Callable[[int], Works]:
    return lambda n: {"ours": partial(reservoir_ebm.load(model).impute, signal(n), fs, **options)}


def gaps(scale: int) -> Works:
    signal = _sixths(5 * MINUTE_S * scale)[:, 0]

    def peer() -> None:
        import_module("reservoir_ebm.evaluation.baselines").template(signal, ECG_FS)

    return {"ours": partial(reservoir_ebm.load().impute, signal, ECG_FS), "`template`": peer}


def stream(scale: int) -> Works:
    model, signal = reservoir_ebm.load(), _sixths(2 * MINUTE_S * scale)

    def pushed() -> None:
        live = model.stream(ECG_FS)
        for chunk in signal.reshape(-1, round(PUSH_S * ECG_FS)):
            live.push(chunk)
        live.close()

    return {"ours": pushed}


def sample(scale: int) -> Works:
    result = reservoir_ebm.load().impute(_sixths(2 * MINUTE_S * scale), ECG_FS)
    return {"ours": partial(result.sample, DRAWS, seed=0)}


def energy(scale: int) -> Works:
    seconds = 2 * MINUTE_S * scale
    completions = ecg(seconds) * np.linspace(0.5, 1.5, DRAWS)[:, None, None]
    return {"ours": partial(reservoir_ebm.load().energy, _sixths(seconds), ECG_FS, completions)}


def beats(scale: int) -> Works:
    model, signal = reservoir_ebm.load(), ecg(30 * MINUTE_S * scale)[:, 0]

    def by_neurokit() -> None:
        neurokit = import_module("neurokit2")
        neurokit.ecg_peaks(neurokit.ecg_clean(signal, ECG_FS), ECG_FS)

    return {
        "ours": lambda: model.find_beats(signal, ECG_FS),
        "sleepecg": lambda: import_module("sleepecg").detect_heartbeats(signal, ECG_FS),
        "NeuroKit2": by_neurokit,
    }


def _bursts(seconds: float) -> np.ndarray:
    """Three seconds in fifteen are drowned in noise."""
    signal = ecg(seconds)[:, 0]
    drowned = np.arange(len(signal)) // ECG_FS % 15 >= 12
    noisy: np.ndarray = signal + drowned * np.random.default_rng(0).standard_normal(len(signal))
    return noisy


def damage(scale: int) -> Works:
    signal = ecg(30 * MINUTE_S * scale)[:, 0]
    return {"ours": partial(reservoir_ebm.load().find_damage, signal, ECG_FS)}


def hrv(scale: int) -> Works:
    given = recording(10 * MINUTE_S * scale, leads=1)
    model, bridged = reservoir_ebm.load(), np.nan_to_num(given.signal[:, 0])

    def peer() -> None:
        neurokit = import_module("neurokit2")
        peaks = neurokit.ecg_peaks(neurokit.ecg_clean(bridged, given.fs), given.fs)[1]
        neurokit.hrv_time(peaks, given.fs)
        neurokit.hrv_frequency(peaks, given.fs)

    return {"ours": lambda: reservoir_ebm.hrv(model.find_beats(given)), "NeuroKit2": peer}


def _lorenz(duration: float) -> np.ndarray:
    """At the tolerances that `dynamics.solve` has by default."""
    from scipy.integrate import solve_ivp

    def field(_: float, m: np.ndarray) -> list[float]:
        return [10 * (m[1] - m[0]), m[0] * (28 - m[2]) - m[1], m[0] * m[1] - 8 / 3 * m[2]]

    times = np.arange(0, duration, 0.01)
    series: np.ndarray = solve_ivp(
        field, (0, duration), [1, 1, 20], "DOP853", times, rtol=1e-11, atol=1e-12
    ).y[0]
    return series


def solve(scale: int) -> Works:
    from reservoir_ebm import dynamics

    times = dynamics.time_grid(2 * scale, 0.01)
    ours = partial(dynamics.solve, dynamics.lorenz().field, [1, 1, 20], times)
    return {"ours": ours, "SciPy": partial(_lorenz, 2 * scale)}


def embed(_: int) -> Works:
    from reservoir_ebm import dynamics

    return {"ours": partial(dynamics.embed, _lorenz(30), dt=0.01)}


def fit(scale: int) -> Works:
    from reservoir_ebm import dynamics

    parts = dynamics.geometric_reservoir(4, 60, 240), dynamics.PolynomialFeatures(4, degree=6)
    return {"ours": partial(dynamics.embed, _lorenz(30 * scale), 0.01, *parts)}


def forecast(scale: int) -> Works:
    from reservoir_ebm import dynamics

    model = dynamics.embed(series := _lorenz(10), dt=0.01)
    return {"ours": partial(model.forecast, series, dt=0.01, duration=10 * scale)}


CASES = [
    Case("fill/gaps", "A 1 s gap every 6 s, 5 min", gaps),
    Case("fill/packets", "30% of 50 ms packets lost, 2 min", _fill(lambda n: _packets(120 * n))),
    Case(
        "fill/guided",
        "A 1 s gap every 6 s, with a second lead intact, 2 min",
        _fill(lambda n: _sixths(120 * n, leads=2)),
    ),
    Case("fill/stream", "A 1 s gap every 6 s, streamed in pushes of 0.1 s, 2 min", stream),
    Case(
        "fill/leads",
        "All leads lose 1 s of 10, 12 leads",
        _fill(lambda n: _all_at_once(12 * n), CLINIC_FS),
    ),
    Case(
        "fill/printout",
        "A 3×4 printout, 10 s",
        _fill(lambda n: _printout(10 * n), CLINIC_FS, max_gap_s=10),
    ),
    Case(
        "fill/state-space",
        "A 1 s gap every 6 s, by `lsm_rates`, 1 min",
        _fill(lambda n: _sixths(60 * n), model="lsm_rates"),
    ),
    Case(
        "fill/repair",
        "3 s of noise every 15 s, with `fill_artefacts`, 5 min",
        _fill(lambda n: _bursts(300 * n), fill_artefacts=True),
    ),
    Case("analyse/beats", "`find_beats`, 30 min", beats),
    Case("analyse/sample", "`sample`: 20 draws, 20 gaps in 2 min", sample),
    Case("analyse/energy", "`energy`: 20 completions, 20 gaps in 2 min", energy),
    Case("analyse/damage", "`find_damage`, 30 min", damage),
    Case("analyse/hrv", "`find_beats` and `hrv`, 10 min", hrv),
    Case("dynamics/solve", "`solve` the Lorenz system, 200 samples", solve),
    Case("dynamics/fit", "`embed` in a given reservoir, 3,000 samples", fit),
    Case("dynamics/embed", "`embed` with no settings, 3,000 samples", embed, ONCE),
    Case("dynamics/forecast", "`forecast`, 1,000 samples", forecast),
]

"""Forecasts of arterial pressure by `embed(series, dt)`, beside two that need no model.

Each WFDB record's first two minutes are embedded. Two seconds are forecast from their end, and
again from every fifth second of the next 100, with the same model.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import wfdb

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.core.arrays import Array
from reservoir_ebm.errors import InputError

TRAINING_S, FORECAST_S = 120, 2
ORIGINS_S = range(TRAINING_S, TRAINING_S + 101, 5)
BEAT_S = (0.3, 2.0)


def repeat_last_beat(past: Array, fs: int, count: int) -> Array:
    """At the lag by which the last two seconds best match what came before."""
    lags, recent = range(*(round(fs * s) for s in BEAT_S)), past[-count:]
    misfits = [np.nanmean((recent - past[-count - lag : -lag]) ** 2) for lag in lags]
    return np.resize(past[-lags[int(np.nanargmin(misfits))] :], count)


def errors(pressure: Array, fs: int) -> dict[str, float]:
    """RMS errors, as fractions of that of holding the mean of the training samples."""
    training, count = pressure[: TRAINING_S * fs], FORECAST_S * fs
    model, ratios = dyn.embed(training, 1 / fs), []
    for origin in ORIGINS_S:
        past, truth = pressure[: origin * fs], pressure[origin * fs :][:count]
        try:
            forecast = model.forecast(past, 1 / fs, FORECAST_S).numpy()
        except InputError:  # A refusal counts as the worst error.
            forecast = np.full(count, np.inf)
        guesses = forecast, repeat_last_beat(past, fs, count), np.nanmean(training)
        ours, beat, mean = (np.sqrt(np.nanmean((guess - truth) ** 2)) for guess in guesses)
        ratios.append([ours / mean, beat / mean])
    names = ["first", "first_last_beat", "median", "median_last_beat"]
    return dict(zip(names, [*ratios[0], *np.median(ratios, axis=0)], strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", nargs="+", type=Path, help="records with a signal named ABP")
    rows = {}
    for path in parser.parse_args().records:
        record = wfdb.rdrecord(str(path.with_suffix("")), channel_names=["ABP"])
        try:
            if not record.n_sig or record.sig_len < (ORIGINS_S[-1] + FORECAST_S) * record.fs:
                raise InputError("it has too little arterial pressure")
            rows[path.stem] = errors(record.p_signal[:, 0], round(record.fs))
        except InputError as error:
            print(f"{path.stem} is left out: {error}")
    table = pd.DataFrame(rows).T
    summary = pd.DataFrame({"median": table.median(), "at most half": (table <= 0.5).sum()}).T
    print(pd.concat([table, summary]).round(2).to_string())


if __name__ == "__main__":
    main()

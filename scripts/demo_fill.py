"""Damage a copy of the embedded ECG as a wearable would, then repair it and measure its HRV.

    python scripts/demo_fill.py [FOLDER]

The ECG is five minutes of MIT-BIH record 208 (Moody and Mark, 2001), as sleepecg ships it.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.signal import lfilter
from sleepecg import get_toy_ecg

from reservoir_ebm.cli import main as reservoir_ebm

# Start and length in seconds.
LOST_PACKETS = [(21.3, 0.2), (58.0, 0.56), (66.4, 0.1), (111.2, 1.1), (140.6, 0.3), (236.1, 2.4)]
EMPTY_CELLS = [(9.5, 0.15), (128.2, 0.4), (272.7, 0.05)]
LINK_DOWN = (186.0, 9.0)
DROPOUT = (255.0, 1.2)
MOTION = [(31.0, 1.6), (160.0, 2.2)]
LIFTED_ELECTRODE = (278.0, 12.0)


def write_damaged(path: Path) -> None:
    ecg, fs = get_toy_ecg()
    time = np.arange(len(ecg)) / fs

    def during(*spans: tuple[float, float]) -> np.ndarray:
        inside: np.ndarray = np.any(
            [(time >= start) & (time < start + length) for start, length in spans], axis=0
        )
        return inside

    noise = lfilter([0.3], [1, -0.95], np.random.default_rng(0).standard_normal(len(ecg)))
    ecg = ecg + 1.5 * noise * during(*MOTION)
    hum = 0.4 * np.sin(2 * np.pi * 50 * time) + 0.03 * noise
    ecg = np.where(during(LIFTED_ELECTRODE), hum, ecg)
    cells = np.char.mod("%.3f", np.where(during(DROPOUT), 0.0, ecg))
    cells[during(*EMPTY_CELLS)] = ""
    sent = ~during(*LOST_PACKETS, LINK_DOWN)
    rows = (f"{at:.4f},{cell}\n" for at, cell in zip(time[sent], cells[sent], strict=True))
    path.write_text("time [s],ECG [mV]\n" + "".join(rows), "utf-8")


def run(*words: str | Path) -> None:
    print("$ reservoir-ebm", *words, "--force", flush=True)
    try:
        reservoir_ebm([*map(str, words), "--force"])
    except SystemExit as stop:
        if stop.code:
            raise


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    damaged, report = folder / "damaged.csv", folder / "report.html"
    write_damaged(damaged)
    run("impute", damaged, "-o", folder / "filled.csv", "--fill-artefacts", "--html", report)
    run("hrv", damaged, "-o", folder / "hrv.csv", "--beats", folder / "beats")
    print(f"Open the report in a browser: {report.resolve().as_uri()}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "outputs/demo"))

"""Time and peak memory of the whole `reservoir-ebm impute` command, on one thread.

    python scripts/benchmark_files.py [--formats edf hea csv] [--only start day fortnight folder]

The recordings are the embedded ECG, repeated and resampled, with gaps of 0.1 to 2 s.
Needs about 2 GB of temporary disk, and Linux or macOS.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import NamedTuple

THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
TIMED_RECORDS = 100


class Case(NamedTuple):
    hours: float
    leads: int
    fs: int
    gaps: int


class Cost(NamedTuple):
    cpu_s: float
    peak_gib: float


def make(path: Path, case: Case) -> None:
    import numpy as np
    from scipy.signal import resample_poly
    from sleepecg import get_toy_ecg

    from reservoir_ebm import Recording, write

    ecg, fs = get_toy_ecg()
    ecg = resample_poly(ecg, case.fs, fs).round(3)
    size, rng = round(case.hours * 3600 * case.fs), np.random.default_rng(0)
    signal = np.empty((size, case.leads), order="F")
    for lead in range(case.leads):
        signal[:, lead] = np.resize(np.roll(ecg, 9999 * lead), size)
    slot = size // case.gaps
    for n in range(case.gaps):
        start = n * slot + rng.integers(slot // 4, slot // 2)
        signal[start : start + round(rng.uniform(0.1, 2) * case.fs), n % case.leads] = np.nan
    write(path, Recording(signal, case.fs, units=("mV",) * case.leads))


def cost(code: str, *arguments: str) -> Cost:
    """Of one new Python process. Its CPU time is steady on a busy machine; wall time is not."""
    process = subprocess.Popen(
        [sys.executable, "-c", code, *arguments],
        env=os.environ | dict.fromkeys(THREADS, "1"),
        stderr=subprocess.PIPE,
    )
    assert process.stderr is not None
    messages = process.stderr.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(messages)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(usage.ru_utime + usage.ru_stime, peak_bytes / 2**30)


def impute(case: Case, suffix: str, repeats: int = 1) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"in.{suffix}")
        with ProcessPoolExecutor(1) as elsewhere:  # a child inherits its parent's peak memory
            elsewhere.submit(make, path, case).result()
        arguments = ["impute", str(path), "-o", f"{folder}/out.{suffix}", "--force"]
        code = "from reservoir_ebm.cli import main; main()"
        return min(cost(code, *arguments) for _ in range(repeats))


def ms_a_record(records: int) -> float:
    """To read a WFDB record and write it to another folder, when both folders hold so many."""
    import numpy as np

    from reservoir_ebm import Recording, read
    from reservoir_ebm.recordings.staging import Protected, Staging
    from reservoir_ebm.recordings.writing import Filled, write_staged

    def put(path: Path, recording: Recording) -> None:
        with Staging(run) as staging:
            write_staged(staging, path, [Filled(recording)])

    with tempfile.TemporaryDirectory() as folder:
        given, filled, run = Path(folder, "in"), Path(folder, "out"), Protected()
        for n in range(TIMED_RECORDS + 1):
            put(given / f"r{n}", Recording(np.sin(np.arange(5000) / 9).round(3), 500))
        filled.mkdir()
        for n, side, suffix in product(range(records), (given, filled), ("hea", "dat")):
            (side / f"other{n}.{suffix}").touch()
        os.utime(given, (0, 0))
        run, times = Protected(), []
        for n in range(TIMED_RECORDS + 1):  # the first lists the folders, once for all records
            put(filled / f"r{n}", read(given / f"r{n}"))
            times.append(time.process_time())
    return 1000 * (times[-1] - times[0]) / TIMED_RECORDS


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument(
        "--formats", nargs="+", default=["edf", "hea"], choices=["edf", "bdf", "hea", "npy", "csv"]
    )
    parts = ["start", "day", "fortnight", "folder"]
    parser.add_argument("--only", nargs="+", default=parts, choices=parts)
    options = parser.parse_args()
    impute(Case(30 / 3600, 1, 250, 3), "npy")  # compiles the kernels, if need be

    def show(suffix: str, what: str, measured: Cost, ratio: str = "") -> None:
        print(
            f"{suffix}  {what:<38}{measured.cpu_s:7.1f} s {measured.peak_gib:5.2f} GiB  {ratio}",
            flush=True,
        )

    if "folder" in options.only:
        few, many = ms_a_record(1000), ms_a_record(10_000)
        print(f"hea  a record: {few:.1f} ms among 1,000, {many:.1f} ms among 10,000", flush=True)
    for suffix in options.formats:
        if "start" in options.only:
            short = impute(Case(30 / 3600, 1, 250, 3), suffix, repeats=3)
            torch = min(cost("import torch") for _ in range(3))
            show(
                suffix,
                "30 s, 1 lead, 250 Hz, 3 gaps",
                short,
                f"{short.cpu_s / torch.cpu_s:.1f}x import torch",
            )
        if "day" in options.only:
            tenth, day = (
                impute(Case(2.4, 2, 250, 200), suffix),
                impute(Case(24, 2, 250, 2000), suffix),
            )
            show(suffix, "2.4 h, 2 leads, 250 Hz, 200 gaps", tenth)
            show(
                suffix,
                "24 h, 2 leads, 250 Hz, 2,000 gaps",
                day,
                f"{day.cpu_s / tenth.cpu_s:.1f}x 2.4 h",
            )
        if "fortnight" in options.only and suffix != "csv":
            show(
                suffix,
                "14 days, 1 lead, 200 Hz, 2,000 gaps",
                impute(Case(336, 1, 200, 2000), suffix),
            )


if __name__ == "__main__":
    main()

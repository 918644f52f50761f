import subprocess
import sys
from pathlib import Path

RUN = [sys.executable, Path(__file__).parents[1] / "benchmarks" / "run.py"]


def test_a_case_gives_a_row_with_both_sizes_and_its_peer():
    table = subprocess.run([*RUN, "read/dicom"], capture_output=True, text=True, check=True).stdout
    title, small, large, peak, peer = table.splitlines()[2].strip("| ").split(" | ")
    assert title.startswith("DICOM")
    assert min(float(small), float(large.split()[0]), float(peak)) > 0
    assert (peer.split()[0], peer.count("×")) == ("pydicom", 2)


def test_an_unknown_case_is_named():
    refusal = subprocess.run([*RUN, "read/wav"], capture_output=True, text=True)
    assert refusal.returncode == 2
    assert "no group or case read/wav" in refusal.stderr

"""`pyproject.toml` lists the packages by hand, and an editable install hides one left out."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
SCRIPT = """
import sys
sys.path.insert(0, sys.argv[1])
import numpy, reservoir_ebm, sleepecg
assert reservoir_ebm.__file__.startswith(sys.argv[1])
signal = sleepecg.get_toy_ecg()[0][:7200]
signal[3000:3200] = numpy.nan
assert numpy.isfinite(reservoir_ebm.load().impute(signal, 360).signal).all()
"""


def test_the_wheel_holds_every_file_and_fills(tmp_path):
    source = tmp_path / "source"
    for folder in ("reservoir_ebm", "conf"):
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    wanted = {
        "reservoir_ebm/" + path.relative_to(source).as_posix().removeprefix("reservoir_ebm/")
        for path in source.rglob("*.*")
    }
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert wanted <= set(wheel.namelist())
        wheel.extractall(tmp_path / "site")
    subprocess.run([sys.executable, "-c", SCRIPT, tmp_path / "site"], check=True, cwd=tmp_path)

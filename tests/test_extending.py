import json
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np

GUIDE = Path(__file__).parents[1] / "docs" / "extending.md"


def test_the_guides_example_trains_and_fills(tmp_path, monkeypatch, heartbeat):
    *files, command, usage = re.findall(r"```\w+\n(.*?)```", GUIDE.read_text("utf-8"), re.DOTALL)
    for block in files:
        path = tmp_path / re.search(r"# (\S+\.(py|yaml))", block)[1]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(block, "utf-8")
    setting, program, *arguments = shlex.split(command)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(*setting.split("="))
    smaller = ["calibration.gaps=8"]
    subprocess.run([Path(sys.executable).with_name(program), *arguments, *smaller], check=True)
    metrics = json.loads((tmp_path / "run" / "metrics.json").read_text("utf-8"))
    assert metrics["model"] == "cycle"
    assert metrics["mae"] < metrics["mae_linear"]

    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "usage.py").write_text(usage, "utf-8")
    damaged = np.where(np.arange(3600) // 20 == 90, np.nan, heartbeat[:3600])
    assert np.isfinite(runpy.run_path("usage.py")["model"].impute(damaged, 360).upper).all()

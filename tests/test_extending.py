import io
import json
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import wfdb

from reservoir_ebm.cli import main

GUIDE = Path(__file__).parents[1] / "docs" / "extending.md"
BLOCKS = re.findall(r"```\w+\n(.*?)```", GUIDE.read_text("utf-8"), re.DOTALL)


def test_the_guides_filler_is_scored_alike_by_the_command_and_in_python(
    tmp_path, monkeypatch, capsys, heartbeat
):
    module, command, usage = BLOCKS[:3]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("mine.py").write_text(module, "utf-8")
    Path("mitdb").mkdir()
    for name, part in zip(("100", "103"), heartbeat[:21600].reshape(2, -1, 1), strict=True):
        wfdb.wrsamp(name, 360, ["mV"], ["MLII"], part, fmt=["16"], write_dir="mitdb")
    with pytest.raises(SystemExit) as stop:
        main([*shlex.split(command.replace("\\\n", ""))[1:], "--csv"])
    assert not stop.value.code
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert list(printed.model) == ["mine:fill", "default", "template"]
    assert printed.mae_low[0] < printed.mae[0] < printed.mae_high[0]
    assert printed.vs_linear[0] != 1 and printed.left_open[0] == 0
    assert set(pd.read_csv("gaps.csv").model) == set(printed.model)
    exec(usage, names := {})
    del sys.modules["mine"]
    pd.testing.assert_frame_equal(
        *(table.drop(columns=["model", "x_realtime"]) for table in (names["table"], printed[:1]))
    )


def test_the_guides_example_trains_and_fills(tmp_path, monkeypatch, heartbeat):
    *files, command, usage = BLOCKS[3:]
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

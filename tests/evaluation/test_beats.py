"""The scores of a beat finder, on beats whose faults are known."""

import numpy as np
import pytest
import wfdb

from reservoir_ebm.cli import main
from reservoir_ebm.datasets import Segment
from reservoir_ebm.evaluation.beats import Reference, beat_metrics

TIMES = np.arange(1.5, 101)


def test_each_fault_is_counted_where_it_belongs():
    segment = Segment("a", "a", np.zeros((10200, 1)), 100.0)
    reference = Reference(segment, TIMES, TIMES != 50.5, np.array([[1, 101]]))
    found = np.sort(np.r_[np.delete(TIMES, 10), 30.0])  # one is lost, and one added
    found[70] += 0.05  # and one is late, which spoils two intervals
    row = beat_metrics(lambda _: (found, found > TIMES[0]), [reference])
    assert row["f1"] == pytest.approx(2 * 99 / 200)
    assert row["nn_right"] == pytest.approx(94 / 99)
    assert row["nn_normal"] == pytest.approx(92 / 94)
    assert row["nn_kept"] == pytest.approx(92 / 97)


def test_the_command_scores_a_model_beside_a_peer(heart, tmp_path, capsys):
    leads, beats = heart(np.full(60, 0.8))
    wfdb.wrsamp("a", 360, ["mV"], ["II"], leads[:, :1], fmt=["16"], write_dir=tmp_path)
    wfdb.wrann("a", "atr", beats, ["N"] * len(beats), write_dir=tmp_path)
    command = ["evaluate", str(tmp_path / "a.hea"), "--part", "beats", "--csv"]
    with pytest.raises(SystemExit) as stop:
        main([*command, "--model", "default", "--model", "sleepecg"])
    rows = [line.split(",") for line in capsys.readouterr().out.splitlines()[1:]]
    f1 = {(row[0], row[1]): float(row[2]) for row in rows}
    assert not stop.value.code
    assert f1["default", "speed-7"] == f1["sleepecg", "clean"] == 1 > f1["sleepecg", "speed-7"]
    with pytest.raises(SystemExit):
        main([*command, "--scenario", "bursts"])
    assert "--noise" in capsys.readouterr().err

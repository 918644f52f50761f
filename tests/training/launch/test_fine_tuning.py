import re
from pathlib import Path

import pytest
import torch

from reservoir_ebm.datasets import Noise, Segment
from reservoir_ebm.training.fine_tuning import gain_over, recalibrate
from reservoir_ebm.zoo import load

PAGE = Path(__file__).parents[3] / "docs" / "training.md"
QUICK = """
    trainer.max_epochs=1 sampler.batches=[2,1,1] calibration.gaps=12 logger=none
    trainer.enable_progress_bar=false
"""
GAPS = {"gaps": 150, "guided_gaps": 0, "seconds": 20, "per_strip": 12}


@pytest.fixture(scope="module")
def watch(tmp_path_factory, heartbeat, save_record):
    folder = tmp_path_factory.mktemp("watch")
    for n in range(6):
        save_record(folder / f"day{n}", heartbeat[n * 10800 :][:10800])
    return folder


@pytest.fixture(scope="module")
def patients(heartbeat):
    return [Segment(str(n), str(n), heartbeat[n * 7200 :][:7200, None], 360) for n in range(8)]


def same_head(path, model):
    own, other = load(path).model.head.state_dict(), model.model.head.state_dict()
    return all(torch.equal(own[name], other[name]) for name in other)


def test_the_pages_command_keeps_a_start_that_it_does_not_beat(
    train, watch, tmp_path, default_model
):
    typed = re.findall(r"init_from=\w+|data=wfdb data\.records=mine/", PAGE.read_text("utf-8"))
    assert len(typed) == 2
    line = " ".join(typed).replace("mine/", str(watch))
    run = train(tmp_path, f"{line} optimizer.lr=0.3", QUICK)
    assert run.status is None
    assert run.contents()["metrics"]["kept_start"]
    assert same_head(tmp_path / "checkpoints" / "best.ckpt", default_model)
    assert not same_head(tmp_path / "checkpoints" / "last.ckpt", default_model)


def test_no_epochs_only_recalibrate_and_another_start_is_another_run(train, tmp_path):
    start, line = tmp_path / "start.ckpt", "trainer.max_epochs=0 calibration.gaps=0 data.seconds=60"
    weights = Path(load.__code__.co_filename).parent / "weights"
    start.write_bytes((weights / "esn_tanh_raw.ckpt").read_bytes())
    line += f" init_from='{start}' sampler.stride=256 logger=none"
    assert train(tmp_path / "run", line, "").status is None
    assert same_head(tmp_path / "run" / "checkpoints" / "best.ckpt", load(start))
    start.write_bytes((tmp_path / "run" / "checkpoints" / "best.ckpt").read_bytes())
    assert "from other weights" in train(tmp_path / "run", line, "").status


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("init_from=default reservoir.units=7", "leave out reservoir.units"),
        ("init_from=best", "neither a checkpoint file nor a model"),
        ("trainer.max_epochs=0", "trainer.max_epochs"),
    ],
)
def test_what_cannot_be_fine_tuned_is_refused(train, tmp_path, line, message):
    assert message in train(tmp_path, line, "").status


def test_a_sure_gain_is_seen_and_a_loss_is_not_taken_for_one(patients, default_model):
    spoiled, few = load().model, GAPS | {"gaps": 60}
    for weights in spoiled.head.parameters():
        weights *= -1
    gain, won = gain_over(spoiled, default_model.model, patients, Noise(), few)
    assert won and gain > 0
    assert not gain_over(default_model.model, spoiled, patients, Noise(), few)[1]


def test_recalibrating_widens_an_interval_that_is_too_narrow_and_refits_nothing(patients):
    model = load().model
    model.alone.weights[-1, 2] -= 1
    before = model.alone.weights.clone()
    recalibrate(model, patients, Noise(), GAPS)
    shifts = model.alone.weights - before
    assert shifts[-1, 2] > 0.6 and shifts[-1, 1] <= 0
    assert not shifts[:-1].any()

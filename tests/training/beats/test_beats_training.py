"""The detector and the model of the rhythm learn, from a corpus of synthetic records."""

import pickle
import sys

import numpy as np
import pytest
import torch
import wfdb
from scipy.signal import resample_poly

from reservoir_ebm.beats import trained
from reservoir_ebm.beats.detector import Detector
from reservoir_ebm.beats.rhythm import Rhythm
from reservoir_ebm.training.beats import app, corpus, labels
from reservoir_ebm.training.beats.chance import Dice
from reservoir_ebm.training.beats.examples import Examples
from reservoir_ebm.training.beats.learner import among
from reservoir_ebm.training.beats.teaching import taught

FS = 360
INTERVALS = 0.8 + 0.04 * np.sin(np.arange(150) / 2)


@pytest.fixture(scope="module")
def records(heart, tmp_path_factory):
    """The sources of a labelled record and of an unlabelled one with a pulse; the true beats."""
    leads, beats = heart(INTERVALS)
    since = np.arange(FS) / FS
    pulse = np.convolve(np.bincount(beats, minlength=len(leads)), since**2 * np.exp(-since / 0.07))
    folders = [tmp_path_factory.mktemp("physionet") / name for name in ("mitdb", "bidmc")]
    signals = leads[:, :2], np.c_[leads[:, 0], 300 * np.roll(pulse[: len(leads)], 90)]
    for folder, signal, names in zip(
        folders, signals, (["II", "V1"], ["II", "PLETH"]), strict=True
    ):
        folder.mkdir()
        wfdb.wrsamp("1", FS, ["mV"] * 2, names, signal, fmt=["16"] * 2, write_dir=folder)
    wfdb.wrann("1", "atr", beats, ["V"] + ["N"] * (len(beats) - 1), write_dir=folders[0])
    return [source for folder in folders for source in corpus._record(folder, "1")], beats / FS


@pytest.fixture(scope="module")
def loaded(records):
    rng = np.random.default_rng(0)
    tracks = np.rint(100 * resample_poly(rng.standard_normal((2, 4000)), 4, 1, axis=1))
    noise = dict.fromkeys(("em", "ma", "bw", "motion", "fibrillation"), tracks.astype(np.int16))
    sources = list(taught(records[0], trained.shipped(Detector)))
    return {"train": sources, "val": sources, "noise": noise}


def test_people_label_one_record_and_the_teacher_the_other(records, loaded):
    labelled, ecg, pulse = loaded["train"]
    np.testing.assert_allclose(labelled.beats.times, records[1], atol=0.01)
    assert labelled.beats.classes[:2].tolist() == [labels.VENTRICULAR, labels.NORMAL]
    np.testing.assert_allclose(ecg.beats.times, records[1], atol=0.01)
    np.testing.assert_allclose(pulse.beats.times - records[1], 0.25 + 0.041, atol=0.03)
    assert np.mean(pulse.states == labels.READABLE) > 0.95


def test_an_examples_beats_lie_on_its_peaks_at_any_pace(loaded):
    examples = Examples(loaded["train"], loaded["noise"], {"ecg": {"mitdb": 1}})
    for seed in range(5):
        example = examples._real(loaded["train"][:1], 2000, "other", Dice(seed))
        at = np.rint(example.beats.times[1:-1]).astype(int)
        steepest = np.abs(np.diff(example.values))[at[:, None] + np.arange(-3, 3)].max(1)
        assert steepest.min() > 4 * np.median(np.abs(np.diff(example.values)))


def test_a_label_that_allows_two_answers_costs_their_sum():
    logits = torch.tensor([0.2, 0.3, 0.5]).log().expand(3, -1)
    costs = among(logits, torch.tensor([0b001, 0b110, 0b111]))
    torch.testing.assert_close(costs, -torch.tensor([0.2, 0.8, 1.0]).log())


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (Detector, ["network={fine:8,coarse:8,memory:8}", "data.frames=640"]),
        (Detector, ["network={fine:8,coarse:8,memory:8,reservoir:{units:16}}", "data.frames=640"]),
        (Rhythm, ["learn=rhythm", "data.frames=2000", "data.train_batches=8"]),
    ],
)
def test_the_app_lowers_the_loss_and_leaves_weights(loaded, tmp_path, monkeypatch, kind, settings):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    (cache := tmp_path / "corpus").write_bytes(pickle.dumps(loaded))
    common = [
        "data.physionet=none",
        f"data.cache={cache}",
        "data.batch_size=4",
        "data.val_batches=2",
    ]
    common += ["trainer.max_steps=24", "optimizer.lr=0.01", f"hydra.run.dir={tmp_path}"]
    if kind is Rhythm:
        common.append(f"data.detector={trained.WEIGHTS / 'detector.ckpt'}")
    monkeypatch.setattr(sys, "argv", ["train", *settings, *common])
    app.main()
    trained.load(kind, tmp_path / app.WEIGHTS)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    first, *_, last = events.Scalars("val/classes" if kind is Rhythm else "val/loss")
    assert last.value < 0.9 * first.value

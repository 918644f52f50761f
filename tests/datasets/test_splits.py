import numpy as np
import pytest

from reservoir_ebm.datasets.segments import Segment
from reservoir_ebm.datasets.splits import Split


def numbered(*patients):
    """Sources in which no two samples are alike."""
    return [
        Segment(str(at), patient, 6000.0 * at + np.arange(6000)[:, None], 100)
        for at, patient in enumerate(patients)
    ]


@pytest.mark.parametrize("by", ["time", "record"])
@pytest.mark.parametrize("seed", range(3))
def test_a_split_gives_each_sample_to_one_stage(by, seed):
    parts = Split(by, seed=seed).segments(numbered(*"aabcde"))
    samples = [segment.signal for segments in parts.values() for segment in segments]
    assert np.array_equal(np.sort(np.concatenate(samples)), np.arange(36000))
    counts = [len({segment.patient for segment in segments}) for segments in parts.values()]
    assert counts == ([3, 1, 1] if by == "record" else [5, 5, 5])


def test_train_minutes_caps_training_alone():
    parts = Split(train_minutes=0.5).segments(numbered(*"ab"))
    assert [sum(segment.seconds for segment in each) for each in parts.values()] == [30, 18, 18]


def test_a_part_that_starts_in_an_artefact_keeps_its_beats(heartbeat):
    whole = Segment("208", "208", heartbeat[:, None], 360.0).detected(360.0)
    part = Split().segments([whole])["val"][0]
    wanted = whole.beats[(whole.beats >= 75600) & (whole.beats < 91800)]
    np.testing.assert_array_equal(part.beats + 75600, wanted)


@pytest.mark.parametrize("start", [100, 36100])
@pytest.mark.parametrize("size", [2, 20])
def test_an_artefact_costs_only_the_beats_beside_it(heartbeat, start, size):
    noisy = heartbeat.copy()
    noisy[start : start + 400] += np.random.default_rng(0).normal(0, size, 400)
    clean, found = (
        Segment("208", "208", signal[:, None], 360.0).detected(360.0).beats
        for signal in (heartbeat, noisy)
    )
    assert len(np.setxor1d(clean, found)) <= 10

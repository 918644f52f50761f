import numpy as np
import pytest

from reservoir_ebm.datasets import from_trials, read_trials
from reservoir_ebm.errors import InputError

TRIALS = np.arange(60, dtype=np.int16).reshape(2, 10, 3)


def test_each_channel_of_each_trial_leads_a_segment(tmp_path):
    np.save(tmp_path / "trials.npy", np.asfortranarray(TRIALS.astype(">i2")))
    segments = read_trials(tmp_path / "trials.npy", 100, lead="all", patients=["a", "b"])
    assert [(each.name, each.patient) for each in segments[2:4]] == [("0:2", "a"), ("1:0", "b")]
    assert np.array_equal(segments[5].leads, TRIALS[1][:, [2, 0, 1]])


@pytest.mark.parametrize(
    ("trials", "options", "cause"),
    [
        (TRIALS[0], {}, r"shape \(10, 3\)"),
        (TRIALS.transpose(0, 2, 1), {}, "3 samples of 10 channels"),
        (TRIALS + np.inf, {}, "infinite"),
        (TRIALS, {"lead": 3}, "lead is 3"),
        (TRIALS, {"patients": [1]}, "each of 2 trials"),
    ],
)
def test_a_bad_array_is_refused_with_the_cause(trials, options, cause):
    with pytest.raises(InputError, match=cause):
        from_trials(trials, 100, **options)


@pytest.mark.parametrize("kept", [0, 20, 140])
def test_a_file_that_was_cut_short_is_refused(tmp_path, kept):
    np.save(path := tmp_path / "trials.npy", TRIALS)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match="not an array saved with"):
        read_trials(path, 100)

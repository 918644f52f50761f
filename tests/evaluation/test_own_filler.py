"""`reservoir_ebm.evaluate`, on fillers of the user's own."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import reservoir_ebm
from reservoir_ebm.errors import InputError
from reservoir_ebm.evaluation.baselines import linear
from reservoir_ebm.evaluation.metrics import geometric_mean

FS = 360


@pytest.fixture(scope="module")
def records(tmp_path_factory, heartbeat):
    """Three patients of 30 s, each with two leads."""
    folder = tmp_path_factory.mktemp("records")
    for n, part in enumerate(heartbeat[: 90 * FS].reshape(3, -1)):
        np.save(folder / f"={n}.npy", np.c_[part, np.roll(part, 7)])
    return sorted(folder.iterdir())


def evaluate(filler, records, **options):
    return reservoir_ebm.evaluate(filler, records, "random-0.5", fs=FS, **options).iloc[0]


def test_a_function_scores_as_the_baseline_that_it_is_whatever_else_it_changes(records):
    def careless(signal, fs):
        line = linear(signal, fs)
        signal[:] = np.where(np.isnan(signal), line, 0)
        return signal

    own, named = (evaluate(filler, records) for filler in (careless, "linear"))
    assert (own.model, own.vs_linear, own.vs_linear_high) == ("careless", 1, 1)
    pd.testing.assert_series_equal(*(row.drop(["model", "x_realtime"]) for row in (own, named)))


def test_a_model_scores_the_same_by_name_as_an_object_and_as_its_method(records, default_model):
    rows = [evaluate(how, records[:1]) for how in ("default", default_model, default_model.impute)]
    assert len({(row.mae, row.coverage, row.estimate) for row in rows}) == 1
    assert np.isnan(rows[0].mae_low), "one patient gives no interval"


@pytest.mark.parametrize(("others", "shape"), [("none", ()), ("intact", (2,)), ("lost", (2,))])
def test_the_file_of_gaps_has_all_that_was_hidden_and_the_filler_saw_none_of_it(
    records, tmp_path, others, shape
):
    seen, path = [], tmp_path / "gaps.csv"

    def zeros(signal, fs):
        assert signal.shape == (25 * FS, *shape) and signal.base is None
        seen.append(np.isnan(signal).reshape(len(signal), -1))
        return np.zeros_like(signal)

    row = evaluate(zeros, records, others=others, start_s=5, per_gap=path)
    gaps = pd.read_csv(path)
    for (name, own), record, missing in zip(gaps.groupby("record"), records, seen, strict=True):
        assert name == f"'{record.stem}"
        truth = np.load(record)[:, 0]
        for gap in own.itertuples():
            assert gap.mae == pytest.approx(np.abs(truth[gap.start : gap.stop]).mean())
            assert missing[gap.start - 5 * FS : gap.stop - 5 * FS, 0].all()
        assert missing.sum() == (own.stop - own.start).sum() * (2 if others == "lost" else 1)
    assert row.mae == pytest.approx(stats.gmean(gaps.groupby("record").mae.mean()))


def test_the_file_of_gaps_replaces_nothing_unasked_and_never_a_record(tmp_path, heartbeat):
    record, path = tmp_path / "record.csv", tmp_path / "gaps.csv"
    np.savetxt(record, heartbeat[: 20 * FS], header="ecg", comments="")
    path.write_text("mine")
    with pytest.raises(InputError, match="exists"):
        evaluate("linear", [record], per_gap=path)
    with pytest.raises(InputError, match="one of the records"):
        evaluate("linear", [record], per_gap=record, force=True)
    assert path.read_text() == "mine"
    evaluate("linear", [record], per_gap=path, force=True)
    assert len(pd.read_csv(path)) == 2


def test_what_a_filler_leaves_open_counts_as_a_line(records):
    row = evaluate(lambda signal, fs: signal, records)
    assert (row.left_open, row.vs_linear) == (1, 1)


@pytest.mark.parametrize(
    ("filler", "cause"),
    [
        (lambda signal, fs: None, "returned None"),
        (lambda signal, fs: signal[:, None], r"shape \(10800, 1\); .* \(10800,\)"),
        (lambda signal, fs: np.nan_to_num(signal, nan=np.inf), "infinite"),
        (7, "no filler"),
    ],
)
def test_a_wrong_filler_is_told_why(records, filler, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(filler, records)


def test_an_interval_is_students_on_the_logs_and_counts_patients_not_records():
    values = np.array([0.1, 0.3, 0.2, 0.9])
    ends = np.exp(stats.ttest_1samp(np.log(values), 0).confidence_interval())
    expected = pytest.approx((stats.gmean(values), *ends))
    assert geometric_mean(values, list("abcd")) == expected
    assert geometric_mean(values.repeat(3), list("aaabbbcccddd")) == expected

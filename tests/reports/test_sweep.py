"""The sweep report, on run folders whose statistics can be worked out by hand."""

import json
import re
import shutil
from html import unescape

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from reservoir_ebm.cli import main
from reservoir_ebm.errors import InputError
from reservoir_ebm.reports.sweep.intervals import difference, estimate
from reservoir_ebm.reports.sweep.report import read_study

ERRORS = np.array([0.1, 0.3, 0.2, 0.4, 0.5, 0.7, 0.6, 1.2])
PATIENTS = list("aabbccdd")  # whose means are 0.2, 0.3, 0.6 and 0.9


@pytest.fixture
def save(tmp_path):
    """Writes a finished run under `tmp_path`. `given` are its overrides, with `__` for a dot."""

    def run(errors=ERRORS, columns=(), unit="mV", firing_rate=None, **given):
        given = {key.replace("__", "."): value for key, value in given.items()}
        folder = tmp_path / f"job{len(list(tmp_path.iterdir())):02}"
        (folder / ".hydra").mkdir(parents=True)
        lines = [f"{key}={value}" for key, value in given.items()]
        (folder / ".hydra" / "overrides.yaml").write_text(json.dumps(lines))
        config = {"name": given.pop("model", "esn"), "gap": 10, "seed": 0, "split.seed": 0}
        config |= {"split.by": "record", "reservoir.units": 256} | given
        windows = {"record": PATIENTS, "start_s": 2.0 * np.arange(len(errors)), "length_s": 0.1}
        windows |= {"mae": errors, "mae_linear": 1.0, "mae_ar2": 2.0}
        windows |= {"energy": np.square(errors), "risk": errors} | dict(columns)
        pd.DataFrame(windows).to_csv(folder / "windows.csv", index=False)
        curve = np.sin(np.arange(30.0))
        example = dict.fromkeys(("truth", "fill", "linear", "ar2"), curve)
        example |= {"gap": [10, 20], "fs": 100}
        arrays = {f"{w}_{k}": v for w in ("best", "median", "worst") for k, v in example.items()}
        np.savez(
            folder / "examples.npz", drive=curve, states=np.c_[curve, curve * errors[0]], **arrays
        )
        metrics = {"format": 1, "n": len(errors), "val_mae": 1, "unit": unit, "config": config}
        (folder / "metrics.json").write_text(json.dumps(metrics | {"firing_rate": firing_rate}))
        return folder

    return run


def only_task(folder):
    (task,) = read_study(folder).tasks
    return task


def t_interval(values):
    return np.mean(values), *stats.ttest_1samp(values, 0).confidence_interval()


def interval_of(row, name):
    return tuple(row[[name, f"{name}_low", f"{name}_high"]])


def test_an_interval_counts_patients_and_not_windows(save, tmp_path):
    save()
    save(np.repeat(ERRORS, 50), {"record": np.repeat(PATIENTS, 50)}, model="more_windows")
    mean, _, high = t_interval([0.2, 0.3, 0.6, 0.9])
    factor = np.exp((high - mean) / mean)
    for _, row in only_task(tmp_path).summary.iterrows():
        assert interval_of(row, "mae") == pytest.approx((0.5, 0.5 / factor, 0.5 * factor))
        assert (row.patients, row.ratio, row.mae_linear, row.mae_ar2) == (4, 0.5, 1, 2)


def test_the_template_and_the_untrained_model_stand_beside_a_run_that_scored_them(save, tmp_path):
    save(ERRORS, {"mae_template": 0.8, "mae_untrained": 1.25 * ERRORS}, model="new")
    save(ERRORS, model="old")
    task = only_task(tmp_path)
    new, old = (row for _, row in task.summary.iterrows())
    assert (new.ratio_template, new.mae_untrained) == pytest.approx((0.625, 0.625))
    assert interval_of(new, "ratio_untrained") == pytest.approx((0.8, 0.8, 0.8))
    assert old[["mae_template", "ratio_template", "mae_untrained"]].isna().all()
    assert list(task.rows.setting).count("template") == 1
    rivals = task.differences[task.differences.baseline].groupby("a").b.agg(list)
    assert rivals["new"] == [*rivals["old"], "template", "before training"]


def test_a_difference_is_students_paired_one_over_patients(save, tmp_path):
    worse = [0.10, 0.12, 0.09, 0.13]
    save(model="a")
    save(ERRORS + np.repeat(worse, 2), model="b")
    save(ERRORS + np.repeat([0.1, -0.1, 0.2, -0.1], 2), model="c")
    rows = only_task(tmp_path).differences.set_index(["a", "b"])
    assert interval_of(rows.loc["a", "b"], "mae") == pytest.approx(t_interval(np.negative(worse)))
    assert rows.share_of_b["a", "b"] == pytest.approx(-0.11 / 0.61)
    assert (rows.verdict["a", "b"], rows.verdict["a", "c"]) == ("a lower", "no clear difference")
    assert rows.mae["a", "AR(2)"] == pytest.approx(-1.5)


@pytest.mark.parametrize("key", ["seed", "reservoir__seed", "split__seed"])
def test_a_difference_is_paired_by_every_kind_of_seed(save, tmp_path, key):
    worse = [0.1, 0.3, 0.2]
    for seed, by in enumerate(worse):
        save(ERRORS + seed, model="a", **{key: seed})
        save(ERRORS + seed + by, model="b", **{key: seed})
    task = only_task(tmp_path)
    assert list(task.summary.seeds) == [3, 3]
    assert interval_of(task.differences.iloc[0], "mae") == pytest.approx(
        t_interval(np.negative(worse))
    )


def test_intervals_hold_the_truth_as_often_as_they_claim(save, tmp_path):
    """Six patients and three seeds, each with an effect of its own, and no true difference."""
    for model in "ab":
        for seed in range(3):
            save(np.ones(12), {"record": np.repeat(list("abcdef"), 2)}, model=model, seed=seed)
    rng, held, settings = np.random.default_rng(0), [], only_task(tmp_path).settings
    for _ in range(100):
        a, b = (type(each)(each.label, each.values, each.runs) for each in settings)
        for setting in (a, b):
            patients = np.repeat(rng.normal(1, 0.1, 6), 2)
            for run in setting.runs:
                run.windows["mae"] = patients + rng.normal(0, 0.07) + rng.normal(0, 0.05, 12)
        one, two = estimate(a, "mae"), difference(a, b, "mae")
        held += [one.low < 1 < one.high, two.low < 0 < two.high]
    assert 0.91 < np.mean(held) < 0.995


def test_splits_with_one_test_patient_each_still_give_an_interval(save, tmp_path):
    for seed, patient in enumerate("abc"):
        save(ERRORS + seed / 10, {"record": patient}, split__seed=seed)
    row = only_task(tmp_path).summary.iloc[0]
    mean, _, high = t_interval([0.5, 0.6, 0.7])
    assert row.mae_high == pytest.approx(mean * np.exp((high - mean) / mean))


def test_leads_and_records_of_one_person_are_one_patient(save, tmp_path):
    records = ["201:II", "201:V1", "202:II", "202:V1", "007:II", "007:V1", "7:II", "7:V1"]
    save(ERRORS, {"record": records}, data__lead="all", data__same_person=[["201", "202"]])
    assert only_task(tmp_path).summary.patients[0] == 3


def test_table_2_against_a_case_worked_out_by_hand(save, tmp_path):
    """All eight differences of one sign give p = 2/2⁸; with the smallest turned, p = 4/2⁸."""
    base, steps = np.arange(1.0, 9), np.arange(1, 9) / 100
    save(base, model="a")
    save(base + steps, model="b")
    save(base + 2.5 * np.array([-0.1, 1, 1, 1, 1, 1, 1, 1]), model="c")
    rows = only_task(tmp_path).tests.set_index(["a", "b"])
    assert list(rows.index) == [("a", "b"), ("a", "c"), ("b", "c")]
    assert list(rows.p_raw) == pytest.approx([2 / 256, 4 / 256, 4 / 256])
    assert list(rows.p_holm) == pytest.approx([6 / 256, 8 / 256, 8 / 256])
    assert (list(rows.sig), set(rows.n)) == (["*"] * 3, {8})
    assert rows.dz["a", "b"] == pytest.approx(-4.5 / np.sqrt(6))
    assert rows.cliffs_delta["a", "b"] == pytest.approx((28 - 36) / 64)


def test_table_3_against_a_case_worked_out_by_hand(save, tmp_path):
    """The two hard windows outrank 6 and 5 of the other six by risk, and 6 and 0 by energy."""
    risk, energy = np.array([1, 2, 3, 4, 5, 7, 6, 8.0]), np.array([2, 2, 2, 2, 2, 2, 1, 3.0])
    save(np.arange(1.0, 9), {"risk": risk, "energy": energy}, model="own_scales")
    save(ERRORS, {"risk": np.round(ERRORS / 0.7, 7)}, model="shared_scale")
    own, shared = (row for _, row in only_task(tmp_path).summary.iterrows())
    assert own.spearman == pytest.approx(1 - 6 * 2 / (8 * 63))
    assert (own.auroc, own.auroc_energy, own.auroc_scale) == pytest.approx((11 / 12, 0.5, 11 / 12))
    assert shared.auroc == 1
    assert np.isnan(shared.auroc_scale)


def test_settings_are_named_by_what_varied_and_compared_within_a_gap(save, tmp_path):
    for gap in (100, 20):
        for units in (1024, 64):
            for seed in (0, 1):
                save(gap=gap, reservoir__units=units, seed=seed, threads=seed + 1)
    shutil.copytree(tmp_path / "job00", tmp_path / "a copy")
    tasks = read_study(tmp_path).tasks
    assert [task.gap for task in tasks] == ["20", "100"]
    for task in tasks:
        assert list(task.summary.setting) == ["units=64", "units=1024"]
        assert list(task.summary.seeds) == [2, 2]
        assert task.differences.differs_in[0] == "reservoir.units"


def test_other_windows_are_marked_and_other_units_kept_apart(save, tmp_path):
    save(noise=0)
    save(ERRORS + 0.1, {"mae_linear": 1.5}, noise=1)
    save(unit="counts", noise=2)
    volts, counts = read_study(tmp_path).tasks
    assert (volts.unit, counts.unit) == ("mV", "counts")
    assert volts.tests.empty
    assert not volts.differences.same_windows[0]
    assert list(volts.rows.mae) == pytest.approx([0.5, 1, 2, 0.6, 1.5, 2])


def test_one_run_of_one_patient_is_judged_over_stretches_of_time(save):
    study = read_study(save(ERRORS, {"record": "a", "start_s": 2.5 * np.arange(8)}))
    row = study.tasks[0].differences.iloc[0]
    assert interval_of(row, "mae") == pytest.approx(t_interval([-0.8, -0.7, -0.4, -0.1]))
    assert "With one patient" in " ".join(study.notes())


def test_each_job_that_is_left_out_is_named_with_its_reason(save, tmp_path):
    _, cut, later, failed, stopped = (save(seed=seed) for seed in range(5))
    (cut / "windows.csv").write_text("\n".join((cut / "windows.csv").read_text().split()[:-1]))
    (later / "metrics.json").write_text('{"format": 2, "val_mae": 1}')
    (failed / "error.txt").write_text("no beats\nTraceback")
    for folder in (failed, stopped):
        (folder / "metrics.json").unlink()
    (tmp_path / "jobs.json").write_text('{"jobs": {"job00": [], "never": []}}')
    study = read_study(tmp_path)
    assert len(study.settings[0].runs) == 1
    assert study.problems == {
        "job01": "unreadable: windows.csv has lost rows or values",
        "job02": "unreadable: metrics.json has format 2; upgrade reservoir-ebm",
        "job03": "failed: no beats",
        "job04": "unfinished: running, or stopped",
        "never": "missing: never started",
    }
    shutil.rmtree(tmp_path / "job00")
    with pytest.raises(InputError, match=r"holds no finished run.*job00: missing"):
        read_study(tmp_path)


def test_a_search_is_reported_on_validation_data(save):
    folder = save()
    for name in ("windows.csv", "examples.npz"):
        (folder / name).rename(folder / f"val_{name}")
    metrics = folder / "metrics.json"
    metrics.write_text(metrics.read_text().replace('"n"', '"val_n"'))
    assert read_study(folder).stage == "validation"


def test_the_command_writes_a_page_that_stands_alone_and_keeps_text_as_text(save, tmp_path, capsys):
    name = "=<b>$\\x$\x1b[31m"
    for units in (16, 32, 64):
        save(ERRORS / units, model=name, reservoir__units=units)
    save(model="lsm", firing_rate=0.1)
    with pytest.raises(SystemExit, match="0"):
        main(["report", str(tmp_path)])
    out, folder = capsys.readouterr().out, tmp_path / "report"
    assert re.search(r"straight line +1\.00 ", out)
    assert str(folder / "report.html") in out
    assert "\x1b" not in out
    page = (folder / "report.html").read_text("utf-8")
    assert "<b>" not in page
    assert f"{name} units=16" in unescape(page)
    assert "nan" not in re.sub(r'base64,[^"]+', "", page)
    assert set(re.findall(r'(?:src|href)="(#|data:|.)', page)) == {"#", "data:"}
    pictures = ["errors_gap10", "figure1_lsm", "figure2_esn", "figure3_fills_gap10", "trends_gap10"]
    assert sorted(path.stem for path in folder.glob("*.png")) == pictures
    assert page.count("<img") == len(pictures)
    assert pd.read_csv(folder / "summary.csv").setting[0].startswith("'=")
    assert len(pd.read_csv(folder / "table2.csv")) == 6

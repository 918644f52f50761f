"""What the model is shown and asked, and what the report and `check` make of its answers."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from sleepecg import get_toy_ecg

from reservoir_ebm.core.gaps import Fill, Gap
from reservoir_ebm.core.spans import mask_of, spans_of
from reservoir_ebm.evaluation.check import check_recording
from reservoir_ebm.imputation.gap_report import fill_recording
from reservoir_ebm.imputation.result import Imputation
from reservoir_ebm.recordings import Recording, read
from reservoir_ebm.reports.gaps import page as gap_report_page

FS = 360


class Zeros:
    """Fills with 0 ± 0.5, is sure of gaps under 0.2 s, and keeps what it was allowed to see."""

    def __init__(self):
        self.seen = []

    def fills(self, request, progress):
        return self.fill_gaps(request.signal, request.fs), []

    def find_damage(self, signal, fs, kinds):
        return []

    def fill_gaps(self, signal, fs):
        self.seen.append(signal.copy())
        fills = []
        for lead, column in enumerate(signal.reshape(len(signal), -1).T):
            for start, stop in spans_of(np.isnan(column)).tolist():
                seconds, values = (stop - start) / fs, np.zeros(stop - start)
                verdict = (
                    "left_open" if seconds > 5 else "uncertain" if seconds > 0.2 else "reliable"
                )
                gap = Gap(lead, start, stop, 1.0, seconds, verdict)
                fills.append(Fill(gap, values, values - 0.5, values + 0.5))
        return fills

    def impute(self, signal, fs, kinds):
        return Imputation(np.nan_to_num(signal), fs, self.fill_gaps(signal, fs))


def recording(missing=(), suspect=(), filled=(), size=60 * FS):
    undamaged = get_toy_ecg()[0][110 * FS :]
    signal = np.where(mask_of(missing, size), np.nan, undamaged[:size])
    return Recording(signal, FS, filled=mask_of(filled, size), suspect=mask_of(suspect, size))


def findings(report):
    return [
        (f.start, f.stop, f.cause, f.verdict in ("reliable", "uncertain") or f.verdict)
        for f in report.findings
    ]


def test_suspect_samples_and_earlier_fills_inform_nothing_and_are_not_filled(default_model):
    given = recording(
        missing=[(100, 130), (500, 520)], suspect=[(510, 520), (900, 1100)], filled=[(2000, 2100)]
    )
    report = fill_recording(given, default_model)
    assert findings(report) == [
        (100, 130, "missing", True),
        (500, 510, "missing", True),
        (510, 520, "flat", "kept"),
        (900, 1100, "flat", "kept"),
    ]
    changed = np.where(given.filled | given.suspect, -given.signal, given.signal)
    result = default_model.impute(replace(given, signal=changed))
    np.testing.assert_array_equal(result.signal[100:130, 0], report.fills[0].values)
    assert np.isnan(result.signal[510:520]).all()


def test_a_suspect_stretch_that_cannot_be_filled_is_kept_not_lost(default_model):
    given = recording(missing=[(3000, 4700)], suspect=[(900, 1100), (4700, 4900), (9000, 12000)])
    given.signal.flags.writeable = False
    report = fill_recording(given, default_model, fill_suspect=True)
    assert findings(report) == [
        (900, 1100, "flat", True),
        (3000, 4700, "missing", "left_open"),
        (4700, 4900, "flat", "kept"),
        (9000, 12000, "flat", "kept"),
    ]
    result = default_model.impute(given, fill_suspect=True)
    np.testing.assert_array_equal(result.signal[4700:], given.signal[4700:])


def test_the_page_is_offline_and_shows_the_least_trusted_first(monkeypatch):
    missing = [(0, 30), (720, 780), (1800, 1900), (3600, 3960), (7200, 10800), (21590, 21600)]
    report = fill_recording(
        recording(missing, suspect=[(14400, 14600)], filled=[(1950, 2000)]), Zeros()
    )
    page = gap_report_page.render_page(report, "zeros")
    assert re.findall(r'<figure class="(\w+)".*?at (0:\d\d)', page, re.DOTALL) == [
        ("left_open", "0:20"),
        ("uncertain", "0:10"),
        ("uncertain", "0:05"),
        ("kept", "0:40"),
        ("reliable", "0:02"),
        ("reliable", "0:00"),
        ("reliable", "0:59"),
    ]
    assert not re.search(r'<script|src=|href="[^#]|url\(|nan', page)
    assert 'class="earlier line"' in page
    monkeypatch.setattr(gap_report_page, "MAX_DRAWN", 2)
    assert "5 more" in gap_report_page.render_page(report, "zeros")


def test_a_card_keeps_to_the_size_of_the_signal_and_the_page_names_its_kind(steady):
    signal = steady.copy()
    signal[7200:7900] += 50 * np.random.default_rng(0).standard_normal(700)
    signal[8000:8100] = np.nan
    page = gap_report_page.render_page(fill_recording(Recording(signal, FS), Zeros()), "zeros")
    ranges = re.findall(r"↕ ([\d.]+)", page)
    assert len(ranges) == 2
    assert max(map(float, ranges)) < 4 * np.ptp(steady)
    assert re.search(r"9[56]\.\d% measured", page)
    breath = Recording(np.sin(np.arange(999) / 9), 25, kinds=("respiration",))
    assert "of respiration" in gap_report_page.render_page(fill_recording(breath, Zeros()), "zeros")


def test_a_title_taken_for_a_heading_is_not_on_the_page(tmp_path):
    (tmp_path / "in.csv").write_text(
        "\n".join(["ECG of Ann Lee", *map(str, get_toy_ecg()[0][:999])])
    )
    report = fill_recording(read(tmp_path / "in.csv", fs=FS), Zeros())
    assert "Ann" not in gap_report_page.render_page(report, "zeros")


def test_check_scores_only_measured_samples_and_shows_the_model_no_others():
    unusable = {"missing": [(100, 900)], "suspect": [(5000, 7000)], "filled": [(12000, 15000)]}
    given, model = recording(**unusable), Zeros()
    gaps = check_recording(given, model, lengths_s=[0.5], gaps=12)
    score = gaps.mean()
    never = mask_of([span for spans in unusable.values() for span in spans], len(given.signal))
    assert all(np.isnan(seen[never]).all() for seen in model.seen)
    hidden = [spans_of(np.isnan(seen[:, 0]) & ~never) for seen in model.seen]
    assert all(b[0] - a[0] >= 5.5 * FS for spans in hidden for a, b in pairwise(spans))
    truth = np.array([given.signal[a:b, 0] for spans in hidden for a, b in spans])
    assert truth.shape == (len(gaps), 180) == (12, 180)
    assert score.mae == pytest.approx(np.abs(truth).mean())
    assert score.coverage == pytest.approx(np.mean(np.abs(truth) <= 0.5))
    assert (score.expected_error, score.reliable) == (0.5, 0)
    assert 0 < score.mae_template < score.mae_linear

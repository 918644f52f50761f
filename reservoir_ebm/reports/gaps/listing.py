"""A gap report as the JSON list that `--json` writes."""

from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version

from reservoir_ebm.core.export import to_json
from reservoir_ebm.imputation.gap_report import GapReport
from reservoir_ebm.reports.gaps.labels import lead_labels, unit_labels

FORMAT_VERSION = 1


def render_list(report: GapReport, model: str, slower: Sequence[GapReport] = ()) -> str:
    """Strict JSON, with null where there is no number, for a report that the named model made.

    `slower` are the reports on the same file's leads at other rates.
    """
    about = {"format_version": FORMAT_VERSION, "version": version("reservoir-ebm"), "model": model}
    more = {"other_rates": [_at_one_rate(each) for each in slower]} if slower else {}
    return to_json(about | _at_one_rate(report) | more)


def _at_one_rate(report: GapReport) -> dict[str, object]:
    recording = report.recording
    return {
        "fs": recording.fs,
        "samples": len(recording.signal),
        "leads": lead_labels(recording),
        "kinds": list(recording.kinds),
        "units": unit_labels(recording),
        "gaps": [asdict(finding) for finding in report.findings],
    }

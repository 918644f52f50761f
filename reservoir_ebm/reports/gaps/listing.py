"""A gap report as the JSON list that `--json` writes."""

from dataclasses import asdict
from importlib.metadata import version

from reservoir_ebm.core.export import to_json
from reservoir_ebm.evaluation.gap_report import GapReport
from reservoir_ebm.reports.gaps.labels import lead_labels, unit_labels

FORMAT_VERSION = 1


def render_list(report: GapReport, model: str) -> str:
    """Strict JSON, with null where there is no number, for a report that the named model made."""
    recording = report.recording
    return to_json(
        {
            "format_version": FORMAT_VERSION,
            "version": version("reservoir-ebm"),
            "model": model,
            "fs": recording.fs,
            "samples": len(recording.signal),
            "leads": lead_labels(recording),
            "units": unit_labels(recording),
            "gaps": [asdict(finding) for finding in report.findings],
        }
    )

"""A gap report as the JSON list that `--json` writes."""

from dataclasses import asdict

from reservoir_ebm.core.export import to_json
from reservoir_ebm.evaluation.gap_report import GapReport

FORMAT_VERSION = 1


def render_list(report: GapReport) -> str:
    """Strict JSON, with null where there is no number."""
    recording = report.recording
    return to_json(
        {
            "format_version": FORMAT_VERSION,
            "fs": recording.fs,
            "samples": len(recording.signal),
            "leads": recording.leads,
            "units": recording.units,
            "gaps": [asdict(finding) for finding in report.findings],
        }
    )

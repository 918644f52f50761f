"""Completing 12-lead printouts: each lead keeps a quarter of the time, and lead II all of it."""

from collections.abc import Sequence

import numpy as np

from reservoir_ebm.datasets.segments import Segment
from reservoir_ebm.errors import InputError
from reservoir_ebm.evaluation.trial import Filler

LEADS, ROWS, RHYTHM_STRIP = 12, 3, 1


def printout_metrics(fill: Filler, segments: Sequence[Segment]) -> dict[str, float]:
    """Means over the damaged leads, which have no names. What stays open counts as a flat line."""
    rows = []
    for segment in segments:
        truth = segment.leads
        if truth.shape[1] < LEADS:
            raise InputError(f"record {segment.name} has under {LEADS} leads, so is no printout")
        column = np.arange(len(truth)) * (LEADS // ROWS) // len(truth)
        hidden = (column[:, None] != np.arange(LEADS) // ROWS) & (np.arange(LEADS) != RHYTHM_STRIP)
        result = fill(np.where(hidden, np.nan, truth[:, :LEADS]), segment.fs, kinds=None)
        for lead in np.flatnonzero(hidden.any(0)):
            scored = hidden[:, lead] & ~np.isnan(truth[:, lead])
            true, filled, lower, upper = (
                each[scored, lead] for each in (truth, result.signal, result.lower, result.upper)
            )
            flat = np.nanmedian(truth[~hidden[:, lead], lead])
            shown = np.nan_to_num(filled, nan=flat)
            rows.append(
                {
                    "correlation": np.corrcoef(shown, true)[0, 1] if np.ptp(shown) else 0.0,
                    "mae": np.abs(shown - true).mean(),
                    "flat_mae": np.abs(flat - true).mean(),
                    "coverage": ((lower <= true) & (true <= upper)).mean(),
                    "left_open": np.isnan(filled).mean(),
                }
            )
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}

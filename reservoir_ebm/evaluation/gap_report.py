"""`fill_recording`, under the name that the manual gives it."""

from reservoir_ebm.imputation.gap_report import fill_recording

__all__ = ["fill_recording"]

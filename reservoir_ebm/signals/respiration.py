"""Breathing, as chest impedance, a belt or the flow of air shows it."""

from reservoir_ebm.signals.kind import Kind

_NAMES = r"resp\w*|rsp|breath\w*|\w*flow|co 2"

RESPIRATION = Kind("respiration", _NAMES, slowness=3.0, rest_s=5.0, moves_baselines=True)

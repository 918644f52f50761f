"""The cases, by group. They import what they time only as they run, and use its public names."""

from cases import commands, files, library

CASES = {case.name: case for module in (library, files, commands) for case in module.CASES}

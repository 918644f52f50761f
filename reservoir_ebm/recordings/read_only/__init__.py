"""Formats that are read and not written, each through its own library."""

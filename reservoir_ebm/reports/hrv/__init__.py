"""The table and the page of `hrv`."""

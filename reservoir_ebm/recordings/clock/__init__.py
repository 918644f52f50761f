"""From the timestamps and counters of rows to an even grid of samples."""

"""Heart rate and its variability, from a table of beats."""

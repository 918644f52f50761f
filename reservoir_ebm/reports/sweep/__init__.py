"""The page, tables and figures that compare the runs of a sweep."""

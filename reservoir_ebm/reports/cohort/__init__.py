"""One table and one page for a run over many recordings."""

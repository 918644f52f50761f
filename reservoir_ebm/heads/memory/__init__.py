"""The memory head, which fills a gap from the same lead's other beats."""

"""The page about one recording's gaps."""

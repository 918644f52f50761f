"""What several packages share, one idea a file. It imports nothing of ours but the error."""

"""From segments to batches of strips with gaps."""

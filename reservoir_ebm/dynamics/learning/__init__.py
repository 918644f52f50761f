"""From samples to a learned system."""

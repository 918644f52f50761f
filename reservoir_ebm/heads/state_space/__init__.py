"""The ECG paper's state-space head."""

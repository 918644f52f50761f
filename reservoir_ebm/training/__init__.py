"""Lightning's module, data and callbacks, and the calibration that follows training."""

"""The electrocardiogram: its names, rates, scale and beats, and what counts as a right fill."""

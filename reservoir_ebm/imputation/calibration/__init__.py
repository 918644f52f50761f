"""What is fitted after training, on validation data: the blend, the doubts, and clipped peaks."""

"""What is fitted after training, on validation data: the doubts, and clipped peaks."""

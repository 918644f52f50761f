"""A training run's folder, for the trainer that writes it and the report that reads it."""

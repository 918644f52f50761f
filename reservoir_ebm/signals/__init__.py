"""What is true of one kind of signal, a folder a kind. Nothing here knows files or models."""

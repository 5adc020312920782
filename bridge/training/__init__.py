"""Training on bridged environments."""

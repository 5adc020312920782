"""Standard environments, each a thin adapter on a fleet."""

"""The lanes. They move frames, and know nothing of agents."""

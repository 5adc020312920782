"""Runs a policy for a budget of episodes or steps, and reports how it did."""

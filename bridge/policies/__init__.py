"""Policies: batched functions from observations to actions."""

"""Simulators that move on their own clock."""

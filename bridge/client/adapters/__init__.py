"""Simulators that translate another library's environments."""

"""Serves a Unity game that was built with the ML-Agents package."""

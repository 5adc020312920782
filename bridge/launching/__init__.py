"""Starts other programs, and ends them with this one."""

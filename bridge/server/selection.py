"""The released path of `bridge.Selection`."""

from bridge.fleet.selection import Selection

__all__ = ["Selection"]

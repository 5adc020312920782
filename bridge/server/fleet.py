"""The released path of `bridge.Fleet`."""

from bridge.fleet.fleet import Fleet

__all__ = ["Fleet"]

"""The released path of `bridge.Update` and `bridge.Snapshot`."""

from bridge.fleet.update import Snapshot, Update

__all__ = ["Snapshot", "Update"]

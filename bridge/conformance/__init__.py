"""Checks that a simulator, in any language, keeps the protocol. `envbridge check` runs them."""

from bridge.conformance.report import Report, Result, Speed, Status
from bridge.conformance.suite import CHECK_NAMES, check

__all__ = ["CHECK_NAMES", "Report", "Result", "Speed", "Status", "check"]

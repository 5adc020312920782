"""The refusal of a sound simulator by an API that cannot express it."""

from bridge.errors import UsageError


class UnsupportedTaskError(UsageError):
    """The spaces or the population are more than this environment or algorithm can take. Another one may."""

"""Optional dependencies, loaded when they are first needed."""

import contextlib
from collections.abc import Iterator

from bridge.errors import UsageError


class MissingExtraError(UsageError, ImportError):
    """A feature needs a package that is not installed."""


@contextlib.contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Wrap the imports of an optional package, so that its absence gives the line that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'{purpose} needs the package {error.name!r}. Install it with: pip install "envbridge[{extra}]"'
        ) from None

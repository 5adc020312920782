"""Optional dependencies, loaded when they are first needed."""

import contextlib
import importlib.metadata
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
            f"{purpose} needs the package {error.name!r}, from the extra {extra!r}. {_how_to_install(extra)}"
        ) from None


def _how_to_install(extra: str) -> str:
    """Name the extra's own packages, because the name envbridge is not ours on PyPI."""
    packages = []
    # A clone may run without being installed.
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        for requirement in importlib.metadata.requires("envbridge") or ():
            package, _, marker = requirement.partition(";")
            if marker.strip() == f"extra == '{extra}'":
                packages.append(f'"{package}"')
    if packages:
        return f"Install it with: pip install {' '.join(packages)}"
    return f'Install it in envbridge\'s folder with: pip install ".[{extra}]"'

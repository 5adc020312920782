"""Reaches an environment's attributes through its wrappers."""

import inspect
from collections.abc import Iterator
from typing import Any

_MISSING = object()


def holder_of(env: Any, name: str) -> Any:
    """The outermost wrapper that has this attribute of its own, or else the bare environment."""
    for layer in layers(env):
        # Some wrappers pass on the reading of an attribute, but not the setting of it.
        if inspect.getattr_static(layer, name, _MISSING) is not _MISSING:
            break
    return layer


def has_method(env: Any, name: str) -> bool:
    """Whether the environment, or any wrapper of it, has this method."""
    holder = holder_of(env, name)
    # A property may work only after a reset.
    is_property = isinstance(inspect.getattr_static(holder, name, None), property)
    return not is_property and callable(getattr(holder, name, None))


def layers(env: Any) -> Iterator[Any]:
    """The wrappers from the outside in, and then the bare environment."""
    bare = getattr(env, "unwrapped", env)
    while env is not bare and hasattr(env, "env"):
        yield env
        env = env.env
    yield env
    yield bare

"""Finds out what an environment's first info holds, without resetting it."""

import contextlib
import inspect
import io
import marshal
import pickle
import random
from collections.abc import Mapping
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from gymnasium.utils import EzPickle
from gymnasium.vector import VectorEnv

from bridge.client.adapters.wrappers import layers


def _mentions(env: Any, word: str) -> bool:
    """Whether a method of the environment, or of a wrapper of it, has this word in its code."""
    classes = {kind for layer in layers(env) for kind in type(layer).__mro__}
    members = [member for kind in classes for member in vars(kind).values()]
    functions = [inspect.unwrap(member) for member in members if isinstance(member, FunctionType | staticmethod)]
    # A code object in this form holds all its names and constants, and those of the functions inside it.
    return any(word.encode() in marshal.dumps(getattr(function, "__code__", None)) for function in functions)


def first_info(env: Any, key: str) -> Mapping[Any, Any]:
    """The info from resetting a copy. Empty if the code never names `key`, or if copying or resetting fails.

    The environment itself is left alone, since one more reset would change what it does if it counts its episodes.
    """
    # A copy shares its module's and class's variables, and whatever it drives, so it is not reset without cause.
    if not _mentions(env, key):
        return {}
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    try:
        with contextlib.ExitStack() as closing:
            copy = _copy(env)
            # Such a copy comes from the constructor, so it owns whatever it holds. Any other may share that.
            bare: Any = copy.unwrapped
            if issubclass(type(bare), EzPickle):
                closing.callback(bare.close)
            _, info = copy.reset()
            return dict(info)
    except Exception:
        return {}
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _copy(env: Any) -> Any:
    """As `deepcopy`, which cannot be told to refuse an object."""
    file = io.BytesIO()
    pickler = _Pickler(file)
    pickler.dump(env)
    file.seek(0)
    return _Unpickler(file, pickler.shared).load()


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.shared: list[Any] = []

    def persistent_id(self, part: Any) -> int | None:
        if isinstance(part, type | FunctionType | ModuleType):
            self.shared.append(part)
            return len(self.shared) - 1
        # Such an object stands for a process, a connection or a device, which dropping its copy would close.
        if hasattr(type(part), "__del__") and not isinstance(part, VectorEnv):
            raise pickle.PicklingError(f"a {type(part).__name__} is not safe to copy")
        return None


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, shared: list[Any]) -> None:
        super().__init__(file)
        self._shared = shared

    def persistent_load(self, index: int) -> Any:
        return self._shared[index]

"""Builds the simulator that a text such as `gym:CartPole-v1` names."""

import functools
import importlib
import inspect
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium

from bridge.errors import UsageError

DEMOS = {
    "corridor": "bridge.demos.corridor:Corridor",
    "drone": "bridge.demos.drone:Drone",
    "skirmish": "bridge.demos.skirmish:Skirmish",
}
FORMS = "gym:ID, demo:NAME or MODULE:FACTORY"


def build_target(name: str, copies: int, arguments: Mapping[str, Any]) -> Any:
    """Something that `bridge.client.run` serves."""
    kind, _, rest = name.partition(":")
    if not (kind and rest):
        raise UsageError(f"{name!r} is not a target; write {FORMS}")
    if kind == "gym":
        return [_make_gym(rest, arguments) for _ in range(copies)]
    if kind == "demo" and rest not in DEMOS:
        raise UsageError(f"there is no demo {rest!r}; choose from {list(DEMOS)}")
    factory = import_object(DEMOS[rest] if kind == "demo" else name)
    if not callable(factory):
        raise UsageError(f"{name} must be a class or a function that makes the simulator")
    return _make_copies(name, factory, copies, arguments)


def import_object(name: str) -> Any:
    """What MODULE:NAME names. The current folder is searched too, as `python -m` would."""
    module_name, _, attribute = name.partition(":")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        module = importlib.import_module(module_name.removesuffix(".py"))
    except (ModuleNotFoundError, TypeError) as error:
        raise UsageError(f"cannot import {module_name!r} for {name}: {error}") from None
    try:
        return functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        raise UsageError(f"the module {module_name!r} has no {attribute!r}") from None


def _make_gym(env_id: str, arguments: Mapping[str, Any]) -> gymnasium.Env[Any, Any]:
    if ":" in env_id and os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        return gymnasium.make(env_id, **arguments)
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        raise UsageError(f"Gymnasium cannot make {env_id!r}: {error}") from None


def _make_copies(name: str, factory: Callable[..., Any], copies: int, arguments: Mapping[str, Any]) -> Any:
    signature = inspect.signature(factory)
    if takes_copies := "copies" in signature.parameters:
        arguments = {**arguments, "copies": copies}
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise UsageError(f"cannot call {name} with {dict(arguments)}: {error}") from None
    first = factory(**arguments)
    if takes_copies or copies == 1:
        return first
    if not isinstance(first, gymnasium.Env):
        raise UsageError(f"--copies needs {name} to make a Gymnasium Env, or to take an argument called `copies`")
    return [first, *(factory(**arguments) for _ in range(copies - 1))]

"""Builds the simulator that a text such as `gym:CartPole-v1` names."""

import contextlib
import functools
import importlib
import inspect
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType, UnionType
from typing import Any, get_args, get_origin

import gymnasium

from bridge.client.adapters.recipe import Recipe
from bridge.client.adapters.targets import can_be_copied
from bridge.client.simulator import Simulator
from bridge.errors import UsageError
from bridge.extras import needs_extra

DEMOS = {
    "corridor": "bridge.demos.corridor:Corridor",
    "drone": "bridge.demos.drone:Drone",
    "skirmish": "bridge.demos.skirmish:Skirmish",
}
ADAPTERS: dict[str, str] = {
    "godot-rl": "bridge.client.adapters.godot_rl.simulator:GodotRlSimulator",
    "mlagents": "bridge.client.adapters.mlagents.simulator:UnitySimulator",
    "ros2": "bridge.client.adapters.ros2.simulator:Ros2Simulator",
}
"""Simulators that speak another protocol. Each is made with the text after the colon, and then the arguments."""
FORMS = (
    "gym:ID, pettingzoo:MODULE, pettingzoo:ID, demo:NAME, mlagents:PROGRAM, godot-rl:PROGRAM, ros2:FILE.yaml "
    "or MODULE:FACTORY"
)

# What a PettingZoo module calls the factory for each API. Parallel comes first: it takes one round trip a cycle.
_ZOO_FACTORIES = {"parallel": "parallel_env", "aec": "env"}


def recipe_for(name: str, copies: int, arguments: Mapping[str, Any], wrappers: Sequence[str] = ()) -> Recipe:
    """How to make the target with any arguments, inside these wrappers, the first innermost."""
    if wrappers and name.partition(":")[0] in ADAPTERS:
        raise UsageError(f"--wrap is for Python environments, which {name!r} is not; wrap the trainer's environment")
    found = [(wrapper, _import_wrapper(wrapper)) for wrapper in wrappers]

    def make(arguments: Mapping[str, Any]) -> Any:
        target = build_target(name, copies, arguments)
        for wrapper_name, wrapper in found:
            target = _wrap(target, wrapper_name, wrapper)
        return target

    return Recipe(make, arguments)


def _import_wrapper(name: str) -> Any:
    module_name, _, attribute = name.partition(":")
    wrapper = import_object(name) if module_name and attribute else None
    if not callable(wrapper):
        raise UsageError(f"{name!r} is not a wrapper; write MODULE:NAME, as in gymnasium.wrappers:FlattenObservation")
    return wrapper


def _wrap(target: Any, name: str, wrapper: Callable[[Any], Any]) -> Any:
    if isinstance(target, Simulator):
        raise UsageError(f"{name} can wrap an environment, but {type(target).__name__} is a Simulator")
    if isinstance(target, Sequence):
        return [_wrap(env, name, wrapper) for env in target]
    try:
        wrapped = wrapper(target)
    # Gymnasium's wrappers check their environment with `assert`.
    except (AssertionError, TypeError, ValueError) as error:
        raise UsageError(f"{name} cannot wrap {target!s:.200}: {error!r}") from None
    if wrapped is None:
        raise UsageError(f"{name} must return the environment that it wraps")
    return wrapped


def build_target(name: str, copies: int, arguments: Mapping[str, Any]) -> Any:
    """Something that `bridge.client.run` serves."""
    kind, colon, rest = name.partition(":")
    if colon and kind in ADAPTERS:
        return _make_adapter(kind, rest, copies, arguments)
    if not (kind and rest):
        raise UsageError(f"{name!r} is not a target; write {FORMS}")
    if kind == "gym":
        return [_make_gym(rest, arguments) for _ in range(copies)]
    if kind == "pettingzoo":
        return [_make_pettingzoo(rest, dict(arguments)) for _ in range(copies)]
    if kind == "demo" and rest not in DEMOS:
        raise UsageError(f"there is no demo {rest!r}; choose from {list(DEMOS)}")
    factory = import_object(DEMOS[rest] if kind == "demo" else name)
    if not callable(factory):
        raise UsageError(f"{name} must be a class or a function that makes the simulator")
    return _make_copies(name, factory, copies, arguments)


def import_object(name: str) -> Any:
    """What MODULE:NAME names. The current folder is searched too, as `python -m` would."""
    module_name, _, attribute = name.partition(":")
    module = _import_module(module_name, name)
    try:
        return functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        raise UsageError(f"the module {module_name!r} has no {attribute!r}") from None


def _import_module(module_name: str, target: str) -> ModuleType:
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        return importlib.import_module(module_name.removesuffix(".py"))
    except (ModuleNotFoundError, TypeError, ValueError) as error:
        raise UsageError(f"cannot import {module_name!r} for {target}: {error}") from None


def _make_adapter(kind: str, rest: str, copies: int, arguments: Mapping[str, Any]) -> Any:
    if copies != 1:
        raise UsageError(f"{kind}: serves one game or robot, so it takes no --copies; launch several with --simulators")
    module_name, _, attribute = ADAPTERS[kind].partition(":")
    adapter = getattr(importlib.import_module(module_name), attribute)
    _, *parameters = inspect.signature(adapter, eval_str=True).parameters.values()
    types = {parameter.name: parameter.annotation for parameter in parameters}
    arguments = _with_dicts(arguments)
    for name, value in arguments.items():
        if name not in types:
            raise UsageError(f"{kind}: has no argument {name!r}; it takes {', '.join(types) or 'none'}")
        if not _has_type(value, types[name]):
            raise UsageError(f"--arg {name} must be {inspect.formatannotation(types[name])}, not {value!r:.200}")
    return adapter(rest, **arguments)


def _with_dicts(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """NAME.KEY=VALUE is one entry of the argument NAME, which spares JSON's quotes in a launch command."""
    folded = {name: value for name, value in arguments.items() if "." not in name}
    for dotted, value in arguments.items():
        name, dot, key = dotted.partition(".")
        if dot and name in arguments:
            raise UsageError(f"give either --arg {name} or --arg {dotted}, and not both")
        if dot:
            folded.setdefault(name, {})[key] = value
    return folded


def _has_type(value: Any, annotation: Any) -> bool:
    """As typing has it, a whole number will do for a float. A flag will not do for a number."""
    choices = get_args(annotation) if isinstance(annotation, UnionType) else [annotation]
    kinds = [get_origin(choice) or choice for choice in choices]
    return Any in kinds or type(value) in kinds or (type(value) is int and float in kinds)


def _make_gym(env_id: str, arguments: Mapping[str, Any]) -> gymnasium.Env[Any, Any]:
    if ":" in env_id and os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        return gymnasium.make(env_id, **arguments)
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        raise UsageError(f"Gymnasium cannot make {env_id!r}: {error}") from None


def _make_pettingzoo(name: str, arguments: dict[str, Any]) -> Any:
    """`name` is a module, an id in the registry, or MODULE:ID for an id that importing the module registers."""
    with needs_extra("pettingzoo", f"pettingzoo:{name}"):
        import pettingzoo
    wanted = arguments.pop("env_type", None)
    if wanted not in (None, *_ZOO_FACTORIES):
        raise UsageError(f"env_type must be one of {list(_ZOO_FACTORIES)}, not {wanted!r}")
    env_types = [wanted] if wanted else list(_ZOO_FACTORIES)
    module_name, _, env_id = name.rpartition(":")
    if module_name:
        _import_module(module_name, f"pettingzoo:{name}")
    factory = _registered(pettingzoo, env_id, env_types) or _factory_in_module(name, env_types)
    try:
        return factory(**arguments)
    except (ImportError, TypeError) as error:
        raise UsageError(f"PettingZoo cannot make {name!r} with {arguments}: {error}") from None


def _registered(pettingzoo: ModuleType, env_id: str, env_types: list[str]) -> Callable[..., Any] | None:
    if hasattr(pettingzoo, "spec"):
        for env_type in env_types:
            with contextlib.suppress(pettingzoo.env_registry.exceptions.PettingZooRegistryError):
                factory: Callable[..., Any] = pettingzoo.spec(env_type, env_id).make
                return factory
    return None


def _factory_in_module(name: str, env_types: list[str]) -> Any:
    if not all(part.isidentifier() for part in name.split(".")):
        raise UsageError(
            f"PettingZoo's registry has no {' or '.join(env_types)} environment {name!r}. If a package registers it, "
            "write pettingzoo:PACKAGE:ID; or name its module, as in pettingzoo:pettingzoo.classic.tictactoe_v3"
        )
    module = _import_module(name, f"pettingzoo:{name}")
    wanted = [_ZOO_FACTORIES[one] for one in env_types]
    found = [getattr(module, one) for one in wanted if one in dir(module)]
    if not found:
        raise UsageError(f"the module {name!r} has no {' or '.join(wanted)}; for another name, write MODULE:FACTORY")
    return found[0]


def _make_copies(name: str, factory: Callable[..., Any], copies: int, arguments: Mapping[str, Any]) -> Any:
    signature = inspect.signature(factory)
    takes_copies = "copies" in signature.parameters
    if takes_copies:
        arguments = {**arguments, "copies": copies}
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise UsageError(f"cannot call {name} with {dict(arguments)}: {error}") from None
    first = factory(**arguments)
    if takes_copies or copies == 1:
        return first
    if not can_be_copied(first):
        raise UsageError(
            f"--copies needs {name} to make a Gymnasium, PettingZoo or SMAC env, or to take an argument called `copies`"
        )
    return [first, *(factory(**arguments) for _ in range(copies - 1))]

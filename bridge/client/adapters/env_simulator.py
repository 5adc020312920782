"""What every adapter does with its environments besides stepping them: calls, metadata, parameters and closing."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bridge.client.adapters.recipe import Recipe
from bridge.client.adapters.wrappers import has_method, holder_of
from bridge.client.simulator import Simulator
from bridge.errors import UsageError
from bridge.protocol.commands import Call
from bridge.protocol.parameters import ParameterValue

GOAL_METHODS = ("compute_reward", "compute_terminated", "compute_truncated")
SENDABLE_RENDER_MODES = ("rgb_array", "ansi")

# The trainer's environment has values of its own for these.
_LOCAL_METADATA = ("render_modes", "autoreset_mode")


@dataclass(frozen=True)
class Serving:
    """How to serve environments, from `run`'s arguments."""

    expose: Sequence[str] = ()
    masks: bool | None = None
    recipe: Recipe | None = None


BY_DEFAULT = Serving()


class EnvSimulator(Simulator):
    """Holds the copies of an environment, and puts new ones in their places when a parameter changes."""

    _takes_loose_actions = True

    def __init__(self, envs: Sequence[Any], serving: Serving) -> None:
        first = envs[0]
        metadata = getattr(first, "metadata", None)
        if isinstance(metadata, Mapping):
            self.env_metadata = {key: value for key, value in metadata.items() if key not in _LOCAL_METADATA}
        self.render_modes = [mode for mode in SENDABLE_RENDER_MODES if mode == getattr(first, "render_mode", None)]
        self.parameters = {} if serving.recipe is None else serving.recipe.parameters()
        self._envs = list(envs)
        self._serving = serving
        self._made_with = dict(self._parameter_values)
        # Made with the latest parameters. Each waits for its copy's next episode.
        self._successors: dict[int, Any] = {}
        # The attributes that the trainer has set in each copy, which its successor gets too.
        self._assigned: list[dict[str, Any]] = [{} for _ in envs]

    def _expose(self, env: Any, more_methods: Sequence[str] = ()) -> None:
        """Declare what the trainer may reach, as this example of the environment has it."""
        names = [name for name in (*GOAL_METHODS, *more_methods) if has_method(env, name)]
        self.exposed_names = [*names, *self._serving.expose]
        self._methods = {name for name in self.exposed_names if has_method(env, name)}

    def _is_method(self, name: str) -> bool:
        return name in self._methods

    def _copies_behind(self, call: Call) -> list[int]:
        """For each of the call's slots, the position of its environment."""
        return list(call.ids.tolist())

    def _get_exposed(self, call: Call, is_method: bool) -> list[Any]:
        copies = self._copies_behind(call)
        # Slots may share an environment, whose method must run only once.
        results = {index: get_exposed(self._envs[index], call, is_method) for index in dict.fromkeys(copies)}
        return [results[index] for index in copies]

    def _set_exposed(self, call: Call) -> None:
        for index, value in zip(self._copies_behind(call), call.values, strict=True):
            setattr(holder_of(self._envs[index], call.name), call.name, value)
            self._assigned[index][call.name] = value

    def on_parameters(self, changed: Mapping[str, ParameterValue]) -> None:
        """Make the successors at once, so that a value which does not work fails the command that brought it."""
        recipe = self._serving.recipe
        if recipe is None or self._parameter_values == self._made_with:
            return
        _close_all(self._successors.values())
        envs = self._unpack(recipe.make({**recipe.arguments, **self._parameter_values}))
        self._successors = dict(enumerate(envs))
        self._made_with = dict(self._parameter_values)
        if list(map(self._declared, envs)) != list(map(self._declared, self._envs)):
            raise self._changed_too_much()

    def _changed_too_much(self) -> UsageError:
        return UsageError(
            f"with {self._made_with}, {self.name} has other spaces, agents, limits or render modes than it began "
            "with. Serve each such variant as a simulator of its own"
        )

    def _unpack(self, target: Any) -> Sequence[Any]:
        """The copies in what the recipe made."""
        return target if isinstance(target, Sequence) else [target]

    def _declared(self, env: Any) -> Any:
        """What Hello says of an environment, which its successor must therefore share."""
        raise NotImplementedError

    def _renew(self, index: int) -> bool:
        """Just before a copy's reset: put its successor in its place. Returns whether it had one."""
        if index not in self._successors:
            return False
        old = self._envs[index]
        new = self._successors.pop(index)
        self._envs[index] = new
        for name, value in self._assigned[index].items():
            setattr(holder_of(new, name), name, value)
        # A reset with no seed goes on with the same random numbers, so that a seeded run still repeats.
        generator = getattr(holder_of(old, "np_random"), "np_random", None)
        if isinstance(generator, np.random.Generator):
            holder_of(new, "np_random").np_random = generator
        old.close()
        return True

    def close(self) -> None:
        _close_all([*self._envs, *self._successors.values()])


def get_exposed(env: Any, call: Call, is_method: bool) -> Any:
    """The result of a call on one environment."""
    found = getattr(holder_of(env, call.name), call.name)
    return found(*call.arguments, **call.keywords) if is_method else found


def _close_all(envs: Iterable[Any]) -> None:
    """In order, and every one even if an earlier one fails."""
    with contextlib.ExitStack() as closing:
        for env in reversed(list(envs)):
            closing.callback(env.close)

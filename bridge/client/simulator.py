"""The class that a simulator's author subclasses."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any

from bridge.client.arenas import ArenaCallbacks
from bridge.client.behavior import Behavior
from bridge.errors import UsageError
from bridge.protocol.commands import Call
from bridge.protocol.parameters import Parameter, ParameterValue, default_parameters
from bridge.protocol.values import encode_value


class Simulator(Behavior, ArenaCallbacks):
    """A world with agents in it.

    Set `observation_space`, `action_space` and `capacity`, and write `observe`, `act`, `advance`, `reward`,
    `completion` and `reset` (see `Behavior`). Each step calls `act` for the agents that asked, `advance`
    once, then `reward` and `completion` for every running agent, and `observe` for those that report.
    """

    name: str = ""
    """Shown in errors and reports. The default is the name of the class."""
    labels: Mapping[str, str] = MappingProxyType({})
    parameters: Mapping[str, Parameter] = MappingProxyType({})
    """What the trainer may change. Read the values with `parameter`."""
    behaviors: Sequence[Behavior] = ()
    """The kinds of agent, if there are several. Without any, the simulator is its own one behavior."""
    step_duration: float = 0.0
    """Simulated seconds in one `advance`; 0 if unknown."""
    max_episode_steps: int | None = None
    max_episode_seconds: float | None = None
    settling_steps: int = 0
    """How many times `advance` runs after a reset before the new episode is first observed."""
    partial_resets: bool = True
    """False if some agents cannot be reset between steps while the others stay as they are."""
    render_modes: Sequence[str] = ()
    hardware: bool = False
    """True if actions move something real, so that tools send no random ones unasked."""
    action_timeout: float | None = None
    """Set this to run in real time: `advance` is then called every `step_duration` seconds, trainer or not, and
    an action stays in force for at most this many seconds. It needs `safe_stop`."""
    env_metadata: Mapping[str, Any] = MappingProxyType({})
    """Plain data for the `metadata` of the trainer's environment, such as "render_fps"."""
    exposed_names: Sequence[str] = ()
    """The methods that the trainer may call, and the attributes that it may read and set."""

    def advance(self) -> float | None:
        """Move the world on by one step. Return the simulated seconds if they are not `step_duration`."""
        raise NotImplementedError

    def reset_world(self, seed: int | None, options: Mapping[str, Any]) -> None:
        """Optional: runs when everything is reset, before each arena's and each agent's reset.

        The agents that were there at the start are there again, and no others.
        """

    def on_parameters(self, changed: Mapping[str, ParameterValue]) -> None:
        """Optional: the trainer has set these parameters."""

    def on_release(self) -> None:
        """Optional: nobody is driving any more, because the trainer let go or the connection ended."""

    def safe_stop(self) -> None:
        """In real time: cancel every agent's action, and stay safe until `act` is next called.

        It runs when an action expires, when the last episode with an action ends, before a reset of everything,
        on release or disconnect, and on the way out of `run`. It may run when nothing is moving.
        """
        raise NotImplementedError

    def render(self, mode: str) -> Any:
        """For one of `render_modes`: a picture (uint8 [height, width, 3], or text), or a list of them."""
        raise NotImplementedError

    def close(self) -> None:
        """Optional: `run` is about to return."""

    def parameter(self, name: str) -> Any:
        """A parameter's current value."""
        if name not in self._parameter_values:
            raise UsageError(f"there is no parameter {name!r}; `parameters` declares {list(self.parameters)}")
        return self._parameter_values[name]

    # The adapters override these three, to reach the environment behind each slot.

    def _is_method(self, name: str) -> bool:
        return callable(getattr(self, name, None))

    def _get_exposed(self, call: Call, is_method: bool) -> list[Any]:
        """All the slots share this one object, so a method runs once."""
        found = getattr(self, call.name)
        result = found(*call.arguments, **call.keywords) if is_method else found
        return [result] * len(call.ids)

    def _set_exposed(self, call: Call) -> None:
        setattr(self, call.name, shared_value(call))

    @cached_property
    def _parameter_values(self) -> dict[str, ParameterValue]:
        for name, declared in self.parameters.items():
            if not isinstance(declared, Parameter):
                raise UsageError(f"parameters[{name!r}] must be a bridge.client.Parameter({declared!r})")
        return default_parameters(self.parameters)


def shared_value(call: Call) -> Any:
    """The one value that a call sets, in an object that all of its slots share."""
    if any(encode_value(value) != encode_value(call.values[0]) for value in call.values):
        raise UsageError(f"every slot shares one {call.name!r}, so they cannot have different values")
    return call.values[0]

"""Every key of a robot's YAML file. docs/reference/ros2.md explains each. Nothing here needs ROS."""

from pathlib import Path
from typing import Annotated, Any

from bridge.extras import needs_extra

with needs_extra("ros2", "ros2:FILE.yaml"):
    import pydantic
    from pydantic import Field

    from bridge.settings_files import Count, Number, Positive, Section, parse, read_yaml


def _ascending(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] >= bounds[1]:
        raise ValueError("Input should be [low, high] with low below high")
    return bounds


_Bounds = Annotated[tuple[Number, Number], pydantic.AfterValidator(_ascending)]
_Name = Annotated[str, Field(min_length=1)]
_Seconds = Annotated[Number, Field(ge=0, le=86_400)]
_Timeout = Annotated[_Seconds, Field(gt=0)]

_MAX_AGE = 0.5


class Observation(Section):
    """Fields of a topic's newest message, side by side."""

    topic: _Name
    type: str
    fields: Annotated[list[_Name], Field(min_length=1)]
    clip: _Bounds | None = None
    nan: Number | None = None
    shape: list[Count] | None = None
    max_age: _Timeout | None = _MAX_AGE


class Action(Section):
    """A message, in which the policy sets numbers within bounds or chooses among fixed values."""

    topic: _Name
    type: str
    values: dict[str, Any] = {}
    fields: dict[_Name, _Bounds] = {}
    choices: list[dict[str, Any]] = []

    @pydantic.model_validator(mode="after")
    def _has_one_kind(self) -> "Action":
        if bool(self.fields) == bool(self.choices):
            raise ValueError("give either fields or choices")
        return self


class Endpoint(Section):
    """A topic or a service, and the `values` of the message or request that is sent to it."""

    topic: _Name | None = None
    service: _Name | None = None
    type: str
    values: dict[str, Any] = {}
    timeout: _Timeout = 1.0

    @pydantic.model_validator(mode="after")
    def _has_one_name(self) -> "Endpoint":
        if (self.topic is None) == (self.service is None):
            raise ValueError("give either a topic or a service")
        if self.topic is not None and "timeout" in self.model_fields_set:
            raise ValueError("timeout is for a service")
        return self


class Signal(Endpoint):
    """One number or flag, from a topic's messages or from a call in every tick."""

    field: _Name = "data"
    max_age: _Timeout | None = _MAX_AGE

    @pydantic.model_validator(mode="after")
    def _has_only_keys_that_apply(self) -> "Signal":
        if self.service is not None and "max_age" in self.model_fields_set:
            raise ValueError("max_age is for a topic")
        if self.topic is not None and self.values:
            raise ValueError("values are for a service")
        return self


class Reset(Endpoint):
    """What begins an episode."""

    timeout: _Timeout = 30.0
    settle: _Seconds = 0.2


class RobotFile(Section):
    """The whole file."""

    name: str = "ROS 2 robot"
    rate: Annotated[Number, Field(ge=0.01, le=1000)]
    action_timeout: _Timeout
    observe_after: _Seconds | None = None
    max_episode_seconds: Positive | None = None
    hardware: bool = True
    start_timeout: _Timeout = 10.0
    ros_args: list[str] = []
    observations: Annotated[dict[_Name, Observation], Field(min_length=1)]
    action: Action
    reward: Signal
    terminated: Signal | None = None
    truncated: Signal | None = None
    reset: Reset | None = None
    safe_stop: Endpoint

    @pydantic.model_validator(mode="after")
    def _fits_a_tick(self) -> "RobotFile":
        tick = 1 / self.rate
        if self.action_timeout <= tick:
            raise ValueError(f"action_timeout must be longer than a tick, which is {tick:g} s at this rate")
        if self.observe_after is not None and self.observe_after >= tick:
            raise ValueError(f"observe_after must be shorter than a tick, which is {tick:g} s at this rate")
        return self


def read_robot_file(path: Path) -> RobotFile:
    """The file, or a UsageError that names the first wrong key."""
    return parse(RobotFile, read_yaml(path), str(path))

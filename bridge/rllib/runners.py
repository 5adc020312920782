"""Reaches the simulators of an env runner while it runs."""

from collections.abc import Mapping
from typing import Any

from ray.rllib.env.env_runner import EnvRunner

from bridge.errors import UsageError
from bridge.fleet.fleet import Fleet


def fleets(runner: EnvRunner) -> list[Fleet]:
    """A runner's fleets: one for a single-agent runner, and one for each arena of a multi-agent runner.

    A runner that does not sample, as the local one beside remote ones, has none.
    """
    if runner.env is None:
        return []
    vector = runner.env.unwrapped
    found = [getattr(env.unwrapped, "fleet", None) for env in getattr(vector, "envs", [vector])]
    if not all(isinstance(fleet, Fleet) for fleet in found):
        raise UsageError(f"this env runner has the environment {vector!r:.200}, which is not one of bridge.rllib's")
    return [fleet for fleet in found if fleet is not None]


def set_parameters(runner: EnvRunner, values: Mapping[str, Any]) -> None:
    """Change parameters in all of a runner's simulators. They apply by the next episode at the latest.

    Call it where the runner lives: in a callback, or through `EnvRunnerGroup.foreach_env_runner`.
    """
    for fleet in fleets(runner):
        fleet.set_parameters(values)

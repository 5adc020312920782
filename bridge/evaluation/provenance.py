"""Describes what is played, as plain data, and finds what differs from an earlier run's description."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from bridge.evaluation.plain_data import plain
from bridge.evaluation.plan import Plan
from bridge.evaluation.redaction import command_without_secrets, hide_secret_values
from bridge.fleet.simulator_info import SimulatorInfo
from bridge.launching.commands import split_command
from bridge.protocol.limitations import limitations_in
from bridge.protocol.spec import ArenaSpec, BehaviorSpec
from bridge.transport.address import TOKEN_VARIABLE

Description: TypeAlias = dict[str, Any]

# Fleet's arguments that change an episode, with their defaults.
_OPTIONS = {"max_episode_seconds": None, "on_invalid": "error", "on_masked": None}
# These change only how quickly a plan is played.
_SPEED_SETTINGS = ("pace", "max_batch")
_SHORTEST_TOKEN = 8


def known_secrets(fleet_options: Mapping[str, Any]) -> list[str]:
    """The server's token, which a command may hold under any name or none."""
    tokens = (fleet_options.get("token"), os.environ.get(TOKEN_VARIABLE))
    # A short one may be part of any word, and hiding it there would give it away.
    return [token for token in tokens if isinstance(token, str) and len(token) >= _SHORTEST_TOKEN]


def describe_run(plan: Plan, policies: Sequence[Description], fleet_options: Mapping[str, Any]) -> Description:
    """All that is known of a run before a simulator has connected."""
    launch = fleet_options.get("launch")
    if launch is not None:
        launch = command_without_secrets(split_command(launch), known_secrets(fleet_options))
    options = {name: fleet_options.get(name, default) for name, default in _OPTIONS.items()}
    options["labels"] = hide_secret_values(fleet_options.get("labels") or {})
    settings = {field.name: getattr(plan, field.name) for field in dataclasses.fields(plan)}
    for name in _SPEED_SETTINGS:
        del settings[name]
    described = {"plan": settings, "policies": policies, "launch": launch, "options": options}
    return dict(plain(described, max_elements=None))


def describe_simulator(simulator: SimulatorInfo, secrets: Sequence[str]) -> Description:
    """A simulator before any scenario. Its address is left out, so that two that are alike read alike."""
    spec = simulator.spec
    described = {
        "name": spec.name,
        "launch": simulator.command and command_without_secrets(simulator.command, secrets),
        "labels": hide_secret_values(simulator.labels),
        "parameters": hide_secret_values(simulator.parameters),
        "behaviors": [_describe_behavior(behavior) for behavior in spec.behaviors],
        "arenas": spec.arenas and _describe_arenas(spec.arenas),
        "step_duration": spec.step_duration,
        "max_episode_steps": spec.max_episode_steps,
        "max_episode_seconds": spec.max_episode_seconds,
        "limitations": [limitation.value for limitation in limitations_in(spec.metadata)],
    }
    return dict(plain(described))


def _describe_behavior(behavior: BehaviorSpec) -> Description:
    return {
        "name": behavior.name,
        "observation_space": repr(behavior.observation_space),
        "action_space": repr(behavior.action_space),
        "has_masks": behavior.has_masks,
        "capacity": behavior.capacity,
    }


def _describe_arenas(arenas: ArenaSpec) -> Description:
    return {
        "count": arenas.count,
        "roster": [dataclasses.asdict(seat) for seat in arenas.roster],
        "state_space": None if arenas.state_space is None else repr(arenas.state_space),
    }


def run_change(before: Description, now: Description) -> str | None:
    """How a run differs from an earlier one, in words, if their episodes could differ."""
    if before["plan"]["is_tournament"] != now["plan"]["is_tournament"]:
        return "that run is a tournament" if before["plan"]["is_tournament"] else "that run is not a tournament"
    return _first_change(_run_facts(before), _run_facts(now))


def _run_facts(run: Description) -> Description:
    subjects = [" ".join(filter(None, ["the", policy["role"], policy["name"]])) for policy in run["policies"]]
    # A tournament's pairings are numbered by the order of its policies.
    facts: Description = {"the list of policies": subjects if run["plan"]["is_tournament"] else sorted(subjects)}
    for subject, policy in zip(subjects, run["policies"], strict=True):
        # A file of weights may move. Its hash says what it is.
        ignored = {"role", "name", "file", *(["source"] if policy["is_data"] else [])}
        facts |= {f"{subject}'s {key}": value for key, value in policy.items() if key not in ignored}
    return {**facts, **run["plan"], "the launch command": run["launch"], **run["options"]}


def simulator_change(before: Sequence[Description], now: Description) -> str | None:
    """How a simulator differs from an earlier run's, in words, unless it plays the same task as one of them."""
    changes = []
    for earlier in before:
        # One that was started by hand has no command to compare.
        has_commands = bool(earlier["launch"] and now["launch"])
        changes.append(_first_change(_task_facts(earlier, has_commands), _task_facts(now, has_commands)))
    return changes[0] if changes and all(changes) else None


def _task_facts(simulator: Description, with_command: bool) -> Description:
    """What an episode depends on. Labels, capacities and numbers of arenas say only where it is played."""
    facts = {
        **simulator,
        "launch": simulator["launch"] if with_command else None,
        "labels": None,
        "limitations": None,
        "behaviors": [{**behavior, "capacity": None} for behavior in simulator["behaviors"]],
        "arenas": simulator["arenas"] and {**simulator["arenas"], "count": None},
    }
    return {f"the simulator's {key}": value for key, value in facts.items()}


def _first_change(before: Description, now: Description) -> str | None:
    for name in before | now:
        if before.get(name) != now.get(name):
            return f"{name} was {before.get(name)!r:.500}, and is now {now.get(name)!r:.500}"
    return None

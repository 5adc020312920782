"""Lists the package's public names with their arguments, and the commands' flags.

At a release, `python -m tests.support.surface > tests/samples/surface/VERSION.json` freezes them.
"""

import enum
import importlib
import inspect
import json
import pkgutil

import typer.main

import bridge

PACKAGES = ["bridge.client", "bridge.conformance", "bridge.evaluation", "bridge.recording", "bridge.rllib"]
OTHER_NAMES = [
    "bridge.demos.corridor:Corridor",
    "bridge.demos.drone:Drone",
    "bridge.demos.skirmish:Skirmish",
    "bridge.policies.linear:LinearPolicy",
    "bridge.protocol.rows:AgentRows",
    "bridge.protocol.rows:ArenaRows",
    "bridge.protocol.rows:EndReason",
    "bridge.protocol.spec:ArenaSpec",
    "bridge.protocol.spec:BehaviorSpec",
    "bridge.protocol.spec:Capability",
    "bridge.protocol.spec:SimulatorSpec",
    "bridge.sb3:VecEnv",
    "bridge.server.update:Snapshot",
    "bridge.server.update:Update",
]


def arguments_of(function):
    """Each as [name, kind, default]. A default that is no plain value is only noted as being there."""
    found = []
    for one in inspect.signature(function).parameters.values():
        is_plain = type(one.default) in (bool, int, float, str, type(None))
        default = "required" if one.default is one.empty else repr(one.default) if is_plain else "optional"
        found.append([one.name, one.kind.name, default])
    return found


def _is_ours(value):
    return getattr(value, "__module__", "").startswith("bridge")


def describe(value):
    """A function's arguments under "()", or those of a class and of its members. None marks an attribute."""
    if isinstance(value, enum.EnumMeta):
        return dict.fromkeys(value.__members__)
    if not inspect.isclass(value):
        return {"()": arguments_of(value)} if callable(value) else {}
    members = {"()": arguments_of(value.__init__)} if inspect.isfunction(value.__init__) else {}
    for owner in filter(_is_ours, value.__mro__):
        for name in [*vars(owner), *vars(owner).get("__dataclass_fields__", ())]:
            if not name.startswith("_"):
                member = getattr(value, name, None)
                members[name] = arguments_of(member) if inspect.isfunction(member) or inspect.ismethod(member) else None
    return members


def public_names():
    """As MODULE:NAME, both where each is exported and where it is defined."""
    errors = importlib.import_module("bridge.errors")
    names = [f"bridge:{name}" for name in [*bridge.__all__, "AECEnv", "ParallelEnv"]]
    names += [f"bridge.errors:{name}" for name in vars(errors) if name.endswith("Error")]
    names += [f"{package}:{name}" for package in PACKAGES for name in importlib.import_module(package).__all__]
    values = [value for value in map(pkgutil.resolve_name, names) if _is_ours(value)]
    return sorted({*names, *OTHER_NAMES, *(f"{value.__module__}:{value.__name__}" for value in values)})


def flags():
    """For each command, its flags and positional arguments, with their defaults."""
    group = typer.main.get_command(importlib.import_module("bridge.cli.main").app)
    found = {}
    for name, command in {"": group, **group.commands}.items():
        positional = [one for one in command.params if one.param_type_name == "argument"]
        found[name] = {
            flag: "required" if one.required else str(one.default)
            for one in command.params
            for flag in ([f"argument {positional.index(one)}"] if one in positional else one.opts + one.secondary_opts)
        }
    return found


if __name__ == "__main__":
    names = {name: describe(pkgutil.resolve_name(name)) for name in public_names()}
    lines = [f"  {json.dumps(name)}: {json.dumps(members)}" for name, members in names.items()]
    print('{"flags": ' + json.dumps(flags(), indent=1) + ',\n"names": {\n' + ",\n".join(lines) + "\n}}")

"""Decodes a golden frame into the plain form that tests/samples/frames/README.md describes."""

import struct
from pathlib import Path

import numpy as np
from gymnasium import spaces

from bridge.protocol import commands, events
from bridge.protocol.codec.commands import CommandDecoder
from bridge.protocol.codec.frames import parse
from bridge.protocol.codec.hello import decode_hello
from bridge.protocol.codec.planned_steps import PlannedStepDecoder
from bridge.protocol.codec.planned_ticks import PlannedTickDecoder
from bridge.protocol.codec.tick_decoder import TickDecoder
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.limits import Limits
from bridge.protocol.tensors import Budget
from bridge.protocol.values import decode_value

FRAMES = Path(__file__).parent.parent / "samples" / "frames"


def read_frame(name):
    """The envelope, its attachment and the size of its message."""
    data = (FRAMES / f"{name}.bin").read_bytes()
    size, attached = struct.unpack_from("<II", data)
    assert len(data) == 8 + size + attached
    kind = pb.ExchangeRequest if Path(name).name.startswith(("hello", "tick")) else pb.ExchangeResponse
    return (*parse(kind, data[8 : 8 + size], data[8 + size :]), size)


def golden_spec(name="hello"):
    request, attachment, _ = read_frame(name)
    return decode_hello(request.hello, attachment, Limits())


def decode(name):
    spec = golden_spec("planned/hello" if name.startswith("planned/") else "hello")
    envelope, attachment, size = read_frame(name)
    match envelope.WhichOneof("kind"):
        case None if isinstance(envelope, pb.ExchangeResponse):
            return plain_command(*PlannedStepDecoder(spec).decode(attachment), spec)
        case None | "info_layout":
            return plain_tick(PlannedTickDecoder(spec).decode(envelope.SerializeToString(), attachment), spec)
        case "hello":
            return plain_spec(spec)
        case "welcome":
            welcome = envelope.welcome
            names = ("protocol_version", "max_frame_bytes", "max_agents", "max_nesting")
            found = {name: getattr(welcome, name) for name in names}
            return {"kind": "welcome", **found, "capabilities": list(welcome.capabilities)}
        case "refusal":
            return {"kind": "refusal", "reason": envelope.refusal.reason}
        case "command":
            command = CommandDecoder(spec, Limits()).decode(envelope.command, attachment)
            return plain_command(envelope.command.number, command, spec)
    tick = TickDecoder(spec, Limits()).decode(envelope.tick, attachment, size)
    tick.pictures = [decode_value(one, attachment, Budget(2**20)) for one in envelope.tick.pictures]
    tick.error = envelope.tick.error.message if envelope.tick.HasField("error") else None
    tick.goodbye = envelope.tick.goodbye.reason if envelope.tick.HasField("goodbye") else None
    return plain_tick(tick, spec)


def tensor(array):
    dtype = "text" if array.dtype.hasobject else array.dtype.name
    values = array.astype(np.uint8) if dtype == "bool" else array
    return {"dtype": dtype, "shape": list(array.shape), "values": values.ravel().tolist()}


def columns(leaves, arrays):
    return {leaf.key: tensor(array) for leaf, array in zip(leaves, arrays, strict=False)}


def value(given):
    if given is None:
        return {}
    if isinstance(given, np.ndarray):
        return {"tensor": tensor(given)}
    if isinstance(given, list):
        return {"items": [value(item) for item in given]}
    if isinstance(given, dict):
        return {"fields": named(given)}
    kind = {bool: "flag", int: "integer", float: "number", str: "text"}[type(given)]
    return {kind: str(given) if kind == "integer" else given}


def named(values):
    return {name: value(item) for name, item in values.items()}


def listed(array):
    return [] if array is None else array.tolist()


def ids_of(ids, count):
    return list(range(count)) if ids is None else ids.tolist()


def selection(targets):
    targets = targets or commands.Targets()
    arenas = targets.arenas or commands.Chosen(np.zeros(0, int))
    agents = [
        {"behavior": behavior, "ids": chosen.ids.tolist(), "seeds": list(map(str, listed(chosen.seeds)))}
        for behavior, chosen in targets.agents.items()
    ]
    return {"agents": agents, "arenas": arenas.ids.tolist(), "arena_seeds": list(map(str, listed(arenas.seeds)))}


def plain_command(number, command, spec):
    match command:
        case commands.Reset(everything, seed, targets, options):
            seed = None if seed is None else str(seed)
            body = {"everything": everything, "seed": seed, "targets": selection(targets), "options": named(options)}
        case commands.Step(actions, reset, truncate, restart, demonstration):
            body = {
                "actions": [plain_actions(one, spec) for one in actions],
                "reset": selection(reset),
                "truncate": selection(truncate),
                "restart": restart,
                "demonstration": demonstration,
            }
        case commands.SetParameters(values):
            return {"kind": "set_parameters", "number": number, "values": named(values)}
        case commands.Render(mode):
            body = {"mode": mode}
        case commands.Call(name, behavior, ids, arguments, keywords, values):
            body = {"name": name, "behavior": behavior, "ids": ids.tolist(), "keywords": named(keywords)}
            body |= {"arguments": list(map(value, arguments)), "values": list(map(value, values))}
        case _:
            body = {}
    return {"kind": type(command).__name__.lower(), "number": number, **body}


def plain_actions(actions, spec):
    leaves = spec.behaviors[actions.behavior].actions.leaves
    ids = ids_of(actions.ids, len(actions.columns[0]))
    return {"behavior": actions.behavior, "ids": ids, "columns": columns(leaves, actions.columns)}


def plain_tick(tick, spec):
    return {
        "kind": "tick",
        "number": tick.number,
        "command": tick.command,
        "elapsed": tick.elapsed,
        "events": [plain_event(event, spec) for event in tick.events],
        "pictures": [value(picture) for picture in tick.pictures],
        "error": tick.error,
        "goodbye": tick.goodbye,
    }


def plain_event(event, spec):
    match event:
        case events.AgentsAdded(behavior, ids):
            return {"kind": "agents_added", "behavior": behavior, "ids": ids.tolist()}
        case events.AgentsReset(behavior, ids, rewards):
            return {"kind": "agents_reset", "behavior": behavior, "ids": ids.tolist(), "rewards": listed(rewards)}
        case events.AgentsRemoved(behavior, ids, rewards, completions):
            ends = {"rewards": listed(rewards), "completions": listed(completions)}
            return {"kind": "agents_removed", "behavior": behavior, "ids": ids.tolist(), **ends}
        case events.ArenasReset(ids):
            return {"kind": "arenas_reset", "ids": ids.tolist()}
        case events.ArenaBatch(ids, states, team_rewards, completions, info):
            return {
                "kind": "arena_batch",
                "ids": ids.tolist(),
                "states": columns(spec.arenas.states.leaves, states),
                "team_rewards": tensor(team_rewards),
                "completions": completions.tolist(),
                "info": plain_info(info),
            }
    behavior, count = spec.behaviors[event.behavior], len(event.rewards)
    return {
        "kind": "batch",
        "behavior": event.behavior,
        "ids": ids_of(event.ids, count),
        "observations": columns(behavior.observations.leaves, event.observations),
        "rewards": event.rewards.tolist(),
        "completions": event.completions.tolist(),
        "deciding": flags(event.deciding, count),
        "masks": columns(behavior.actions.maskable, event.masks),
        "info": plain_info(event.info),
        "actions": columns(behavior.actions.leaves, event.actions),
    }


def flags(array, count):
    return [True] * count if array is None else array.tolist()


def plain_info(info):
    return [
        {"path": list(path), "tensor": tensor(column.values), "present": flags(column.present, len(column.values))}
        for path, column in info.items()
    ]


def plain_space(space):
    if isinstance(space, spaces.Dict):
        return {"dict": {name: plain_space(part) for name, part in space.spaces.items()}}
    if isinstance(space, spaces.Discrete):
        return {"discrete": {"n": int(space.n), "start": int(space.start)}}
    if isinstance(space, spaces.MultiDiscrete):
        return {"multi_discrete": {"sizes": space.nvec.tolist()}}
    low, high = space.low.min().item(), space.high.max().item()
    return {"box": {"dtype": space.dtype.name, "shape": list(space.shape), "low": low, "high": high}}


def plain_spec(spec):
    behaviors = [
        {
            "name": one.name,
            "observation_space": plain_space(one.observation_space),
            "action_space": plain_space(one.action_space),
            "capacity": one.capacity,
            "has_masks": one.has_masks,
        }
        for one in spec.behaviors
    ]
    parameters = {
        name: {key: getattr(one, key) for key in ("low", "high", "description")}
        | {"default": value(one.default), "choices": list(map(value, one.choices))}
        for name, one in spec.parameters.items()
    }
    roster = [vars(seat) for seat in spec.arenas.roster]
    names = ("name", "labels", "instance_id", "launch_index", "step_duration", "max_episode_steps", "hardware")
    return {
        "kind": "hello",
        **{name: getattr(spec, name) for name in names},
        "capabilities": sorted(map(int, spec.capabilities)),
        "render_modes": list(spec.render_modes),
        "behaviors": behaviors,
        "arenas": {"count": spec.arenas.count, "roster": roster, "state_space": plain_space(spec.arenas.state_space)},
        "parameters": parameters,
    }

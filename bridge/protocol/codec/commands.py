"""Commands to and from ordinary frames."""

from collections.abc import Sequence

import numpy as np

from bridge.errors import ProtocolError
from bridge.protocol.codec.frames import (
    Frame,
    behavior_at,
    checked_ids,
    column_readers,
    ids_reader,
    read_all,
    write_columns,
)
from bridge.protocol.commands import (
    Actions,
    Call,
    Chosen,
    Command,
    Quit,
    Release,
    Render,
    Reset,
    SetParameters,
    Step,
    Targets,
)
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.limits import Limits
from bridge.protocol.spec import Capability, SimulatorSpec
from bridge.protocol.tensors import UINT32, Attachment, Budget, Bytes
from bridge.protocol.values import decode_named, decode_value, encode_named, encode_value


class CommandEncoder:
    """Encodes the commands for one simulator."""

    def __init__(self, spec: SimulatorSpec) -> None:
        self._spec = spec
        self._inline = Capability.ATTACHMENTS not in spec.capabilities

    def encode(self, number: int, command: Command) -> Frame:
        """The frame of the command with this number."""
        attachment = Attachment(self._inline)
        response = pb.ExchangeResponse()
        response.command.number = number
        if type(command) is Step:
            self._write_step(response.command.step, command, attachment)
        else:
            _write_other_command(response.command, command)
        return response.SerializeToString(), attachment.parts, attachment.size

    def _write_step(self, message: pb.Step, step: Step, attachment: Attachment) -> None:
        message.restart = step.restart
        message.demonstration = step.demonstration
        for actions in step.actions:
            leaves = self._spec.behaviors[actions.behavior].actions.leaves
            written = message.actions.add(behavior=actions.behavior, count=len(actions.columns[0]))
            write_columns(written.actions, leaves, actions.columns, attachment)
            if actions.ids is not None:
                attachment.write(written.ids, actions.ids.astype(UINT32))
        if step.reset:
            _write_targets(message.reset, step.reset)
        if step.truncate:
            _write_targets(message.truncate, step.truncate)


def _write_other_command(message: pb.Command, command: Command) -> None:
    match command:
        case Reset(everything, seed, targets, options):
            message.reset.CopyFrom(pb.Reset(everything=everything, seed=seed, options=encode_named(options)))
            _write_targets(message.reset.targets, targets)
        case SetParameters(values):
            message.set_parameters.CopyFrom(pb.SetParameters(values=encode_named(values)))
        case Render(mode):
            message.render.mode = mode
        case Call():
            message.call.CopyFrom(_encode_call(command))
        case Release():
            message.release.SetInParent()
        case Quit():
            message.quit.SetInParent()


def _encode_call(call: Call) -> pb.Call:
    return pb.Call(
        name=call.name,
        behavior=call.behavior,
        ids=call.ids.tolist(),
        arguments=map(encode_value, call.arguments),
        keywords=encode_named(call.keywords),
        values=map(encode_value, call.values),
    )


def _write_targets(message: pb.Selection, targets: Targets) -> None:
    for behavior, chosen in targets.agents.items():
        agents = message.agents.add()
        agents.behavior = behavior
        agents.ids.extend(chosen.ids.tolist())
        if chosen.seeds is not None:
            agents.seeds.extend(chosen.seeds.tolist())
    if targets.arenas is not None:
        message.arenas.extend(targets.arenas.ids.tolist())
        if targets.arenas.seeds is not None:
            message.arena_seeds.extend(targets.arenas.seeds.tolist())


class CommandDecoder:
    """Decodes the commands that one simulator receives."""

    def __init__(self, spec: SimulatorSpec, limits: Limits) -> None:
        self._spec = spec
        self._limits = limits

    def decode(self, message: pb.Command, attachment: Bytes) -> Command:
        """A command, with its ids, shapes and dtypes checked against the spec."""
        kind = message.WhichOneof("kind")
        if kind == "step":
            return self._step(message.step, attachment)
        budget = Budget(self._limits.max_frame_bytes)
        if kind == "reset":
            reset = message.reset
            seed = reset.seed if reset.HasField("seed") else None
            options = decode_named(reset.options, attachment, budget)
            return Reset(reset.everything, seed, self._targets(reset.targets), options)
        if kind == "set_parameters":
            return SetParameters(decode_named(message.set_parameters.values, attachment, budget))
        if kind == "render":
            return Render(message.render.mode)
        if kind == "call":
            return self._call(message.call, attachment, budget)
        if kind is None:
            raise ProtocolError("the server sent a command of a kind that this client does not know")
        return Release() if kind == "release" else Quit()

    def _call(self, message: pb.Call, attachment: Bytes, budget: Budget) -> Call:
        if message.values and len(message.values) != len(message.ids):
            raise ProtocolError(f"a call has {len(message.values)} values for {len(message.ids)} ids")
        return Call(
            message.name,
            message.behavior,
            checked_ids(message.ids, behavior_at(self._spec, message.behavior).capacity),
            [decode_value(argument, attachment, budget) for argument in message.arguments],
            decode_named(message.keywords, attachment, budget),
            [decode_value(value, attachment, budget) for value in message.values],
        )

    def _step(self, message: pb.Step, attachment: Bytes) -> Step:
        return Step(
            [self._actions(actions, attachment) for actions in message.actions[:]],
            self._targets(message.reset) if message.HasField("reset") else None,
            self._targets(message.truncate) if message.HasField("truncate") else None,
            message.restart,
            message.demonstration,
        )

    def _actions(self, message: pb.Actions, attachment: Bytes) -> Actions:
        behavior = behavior_at(self._spec, message.behavior)
        reader = ids_reader(message, behavior.capacity)
        ids = None if reader is None else checked_ids(reader.read(attachment), behavior.capacity)
        columns = column_readers(message.actions, behavior.actions.leaves, message.count, "action", any_float=True)
        return Actions(message.behavior, ids, read_all(columns, attachment))

    def _targets(self, message: pb.Selection) -> Targets:
        targets = Targets()
        for agents in message.agents[:]:
            capacity = behavior_at(self._spec, agents.behavior).capacity
            targets.agents[agents.behavior] = _chosen(agents.ids, agents.seeds, capacity)
        if message.arenas:
            count = 0 if self._spec.arenas is None else self._spec.arenas.count
            targets.arenas = _chosen(message.arenas, message.arena_seeds, count)
        return targets


def _chosen(ids: Sequence[int], seeds: Sequence[int], capacity: int) -> Chosen:
    if seeds and len(seeds) != len(ids):
        raise ProtocolError(f"a selection has {len(seeds)} seeds for {len(ids)} ids")
    return Chosen(checked_ids(ids, capacity), np.array(seeds[:], np.int64) if seeds else None)

"""Commands to and from frames."""

import operator
from collections.abc import Hashable, Sequence

import numpy as np

from bridge.errors import ProtocolError
from bridge.protocol.codec.envelopes import STEP, Plans, command_numbers, enclose, varint
from bridge.protocol.codec.frames import (
    MAX_CACHED_MESSAGE_BYTES,
    Frame,
    behavior_at,
    checked_ids,
    column_readers,
    ids_reader,
    read_all,
    remember,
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
from bridge.protocol.spec import BehaviorSpec, Capability, SimulatorSpec
from bridge.protocol.tensors import UINT32, Attachment, Budget, Bytes
from bridge.protocol.values import decode_named, decode_value, encode_named, encode_value

_DTYPE = operator.attrgetter("dtype")


class CommandEncoder:
    """Encodes the commands for one simulator, using an earlier message of actions again where it can."""

    def __init__(self, spec: SimulatorSpec) -> None:
        self._spec = spec
        self._inline = Capability.ATTACHMENTS not in spec.capabilities
        self._actions: dict[Hashable, bytes] = {}

    def encode(self, number: int, command: Command) -> Frame:
        """The frame of the command with this number."""
        attachment = Attachment(self._inline)
        if type(command) is Step:
            # Fields that are written one after another are one message.
            step = b""
            for actions in command.actions:
                step += self._encode_actions(actions, attachment)
            if command.reset or command.truncate or command.restart or command.demonstration:
                step += _other_step_fields(command)
            body = STEP + varint(len(step)) + step
        else:
            body = _other_command(command).SerializeToString()
        return enclose(command_numbers(number), body), attachment.parts, attachment.size

    def _encode_actions(self, actions: Actions, attachment: Attachment) -> bytes:
        columns = actions.columns
        count = len(columns[0])
        arrays = columns if actions.ids is None else [*columns, actions.ids.astype(UINT32)]
        key = (attachment.size, actions.behavior, count, *map(_DTYPE, arrays))
        written = self._actions.get(key)
        if written is not None:
            attachment.extend(arrays)
            return written
        layout = self._spec.behaviors[actions.behavior].actions
        step = pb.Step()
        message = step.actions.add(behavior=actions.behavior, count=count)
        write_columns(message.actions, layout.leaves, columns, attachment)
        if actions.ids is not None:
            attachment.write(message.ids, arrays[-1])
        written = step.SerializeToString()
        # Inline tensors and texts are inside the message, so it differs from step to step.
        if not (self._inline or layout.has_text):
            remember(self._actions, key, written)
        return written


def _other_step_fields(step: Step) -> bytes:
    message = pb.Step()
    if step.reset:
        _write_targets(message.reset, step.reset)
    if step.truncate:
        _write_targets(message.truncate, step.truncate)
    if step.restart or step.demonstration:
        message.restart = step.restart
        message.demonstration = step.demonstration
    return message.SerializeToString()


def _other_command(command: Command) -> pb.Command:
    message = pb.Command()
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
    return message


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
        self._readers: dict[bytes, _ActionsReader] = {}
        self._plans = Plans[tuple[list[_ActionsReader], bool, bool]]()
        self._last_readers: list[_ActionsReader] = []

    def recall(self, message: bytes, attachment: Bytes, number: int) -> Step | None:
        """The step with this number, if its message is otherwise one that was given to `memorise`."""
        if (plan := self._plans.find(message, command_numbers(number))) is None:
            return None
        step = Step([], None, None, plan[1], plan[2])
        for reader in plan[0]:
            step.actions.append(reader.read(attachment))
        return step

    def memorise(self, message: bytes, number: int, command: Command) -> None:
        """Keep the message of the command that was just decoded, if it has only actions."""
        if type(command) is Step and command.reset is None and command.truncate is None:
            plan = (self._last_readers, command.restart, command.demonstration)
            self._plans.keep(message, command_numbers(number), plan)

    def decode(self, message: pb.Command, attachment: Bytes, message_bytes: int) -> Command:
        """A command, with its ids, shapes and dtypes checked against the spec."""
        kind = message.WhichOneof("kind")
        if kind == "step":
            return self._step(message.step, attachment, message_bytes <= MAX_CACHED_MESSAGE_BYTES)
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

    def _step(self, message: pb.Step, attachment: Bytes, may_recur: bool) -> Step:
        self._last_readers = [self._reader(actions, may_recur and bool(attachment)) for actions in message.actions[:]]
        return Step(
            [reader.read(attachment) for reader in self._last_readers],
            self._targets(message.reset) if message.HasField("reset") else None,
            self._targets(message.truncate) if message.HasField("truncate") else None,
            message.restart,
            message.demonstration,
        )

    def _reader(self, message: pb.Actions, may_recur: bool) -> "_ActionsReader":
        key = message.SerializeToString() if may_recur else b""
        reader = self._readers.get(key)
        if reader is None:
            reader = _ActionsReader(message, behavior_at(self._spec, message.behavior))
            if key:
                remember(self._readers, key, reader)
        return reader

    def _targets(self, message: pb.Selection) -> Targets:
        targets = Targets()
        for agents in message.agents[:]:
            capacity = behavior_at(self._spec, agents.behavior).capacity
            targets.agents[agents.behavior] = _chosen(agents.ids, agents.seeds, capacity)
        if message.arenas:
            count = 0 if self._spec.arenas is None else self._spec.arenas.count
            targets.arenas = _chosen(message.arenas, message.arena_seeds, count)
        return targets


class _ActionsReader:
    def __init__(self, message: pb.Actions, behavior: BehaviorSpec) -> None:
        self._behavior = message.behavior
        self._capacity = behavior.capacity
        self._ids = ids_reader(message, behavior.capacity)
        leaves = behavior.actions.leaves
        self._columns = column_readers(message.actions, leaves, message.count, "action", any_float=True)

    def read(self, attachment: Bytes) -> Actions:
        ids = None if self._ids is None else checked_ids(self._ids.read(attachment), self._capacity)
        return Actions(self._behavior, ids, read_all(self._columns, attachment))


def _chosen(ids: Sequence[int], seeds: Sequence[int], capacity: int) -> Chosen:
    if seeds and len(seeds) != len(ids):
        raise ProtocolError(f"a selection has {len(seeds)} seeds for {len(ids)} ids")
    return Chosen(checked_ids(ids, capacity), np.array(seeds[:], np.int64) if seeds else None)

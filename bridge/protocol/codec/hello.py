"""The handshake: specs to and from Hello, and the server's Welcome."""

from collections.abc import Iterable

from bridge.advice import advice
from bridge.errors import LimitError, ProtocolError, UsageError
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.limits import MAX_NESTING, PROTOCOL_VERSION, Limits
from bridge.protocol.parameters import Parameter
from bridge.protocol.space_sizes import mask_bytes, row_bytes
from bridge.protocol.spaces import SpaceDecoder, encode_space
from bridge.protocol.spec import ArenaSpec, BehaviorSpec, Capability, Seat, SimulatorSpec
from bridge.protocol.tensors import Budget, Bytes
from bridge.protocol.values import decode_named, decode_value, encode_named, encode_value


def encode_hello(spec: SimulatorSpec) -> pb.Hello:
    """The Hello that declares a spec."""
    return pb.Hello(
        protocol_version=PROTOCOL_VERSION,
        capabilities=_encode_capabilities(spec.capabilities),
        name=spec.name,
        labels=spec.labels,
        instance_id=spec.instance_id,
        launch_index=spec.launch_index,
        behaviors=[_encode_behavior(behavior) for behavior in spec.behaviors],
        arenas=None if spec.arenas is None else _encode_arenas(spec.arenas),
        parameters=[_encode_parameter(name, parameter) for name, parameter in spec.parameters.items()],
        step_duration=spec.step_duration,
        max_episode_steps=spec.max_episode_steps,
        max_episode_seconds=spec.max_episode_seconds,
        render_modes=spec.render_modes,
        hardware=spec.hardware,
        real_time=None if spec.action_timeout is None else pb.RealTime(action_timeout=spec.action_timeout),
        metadata=encode_named(spec.metadata),
        exposed=[pb.Exposed(name=name, is_method=is_method) for name, is_method in spec.exposed.items()],
    )


def encode_welcome(spec: SimulatorSpec, limits: Limits) -> pb.Welcome:
    """The Welcome that accepts a spec's capabilities and states the server's limits."""
    return pb.Welcome(
        protocol_version=PROTOCOL_VERSION,
        capabilities=_encode_capabilities(spec.capabilities),
        max_frame_bytes=limits.max_frame_bytes,
        max_agents=limits.max_agents,
        max_nesting=MAX_NESTING,
    )


def _encode_capabilities(capabilities: Iterable[Capability]) -> list[str]:
    return [f"CAPABILITY_{capability.name}" for capability in sorted(capabilities)]


def _encode_behavior(behavior: BehaviorSpec) -> pb.Behavior:
    return pb.Behavior(
        name=behavior.name,
        observation_space=encode_space(behavior.observation_space),
        action_space=encode_space(behavior.action_space),
        capacity=behavior.capacity,
        # A server that does not know of advisory masks must see none, or it would refuse masked actions.
        has_masks=behavior.has_masks and not behavior.advisory_masks,
        advisory_masks=behavior.advisory_masks,
    )


def _encode_arenas(arenas: ArenaSpec) -> pb.Arenas:
    return pb.Arenas(
        count=arenas.count,
        roster=[pb.Seat(name=seat.name, behavior=seat.behavior, team=seat.team) for seat in arenas.roster],
        state_space=None if arenas.state_space is None else encode_space(arenas.state_space),
    )


def _encode_parameter(name: str, parameter: Parameter) -> pb.Parameter:
    return pb.Parameter(
        name=name,
        default_value=encode_value(parameter.default),
        low=parameter.low,
        high=parameter.high,
        choices=[encode_value(choice) for choice in parameter.choices],
        description=parameter.description,
        may_fail=parameter.may_fail,
    )


def decode_hello(hello: pb.Hello, attachment: Bytes, limits: Limits) -> SimulatorSpec:
    """The spec that a Hello declares, or an error that its author can act on."""
    if hello.protocol_version != PROTOCOL_VERSION:
        raise ProtocolError(
            f"Hello has protocol_version {hello.protocol_version}, and this server speaks {PROTOCOL_VERSION}; "
            "set that field, or upgrade envbridge on the server"
        )
    agents = sum(behavior.capacity for behavior in hello.behaviors)
    if agents > limits.max_agents:
        raise LimitError(
            f"Hello declares {agents:,} agents and the limit is {limits.max_agents:,}; "
            "lower the capacity" + advice(", or raise the server's `max_agents`")
        )
    # First, because building a space takes several times the memory of its row.
    _check_rows_fit(hello, Budget(limits.max_frame_bytes))
    try:
        # Spaces take memory of their own, so a small limit on frames must not refuse ordinary ones.
        return _decode_spec(hello, attachment, Budget(max(limits.max_frame_bytes, 2**24)))
    except UsageError as error:
        raise ProtocolError(f"Hello is not valid: {error}") from None


def _decode_spec(hello: pb.Hello, attachment: Bytes, budget: Budget) -> SimulatorSpec:
    spaces = SpaceDecoder(attachment, budget)
    return SimulatorSpec(
        name=hello.name,
        behaviors=tuple(_decode_behavior(behavior, spaces) for behavior in hello.behaviors),
        arenas=_decode_arenas(hello.arenas, spaces) if hello.HasField("arenas") else None,
        parameters={one.name: _decode_parameter(one, attachment, budget) for one in hello.parameters},
        capabilities=frozenset(known for known in Capability if known.value in hello.capabilities),
        step_duration=hello.step_duration,
        max_episode_steps=hello.max_episode_steps or None,
        max_episode_seconds=hello.max_episode_seconds or None,
        render_modes=tuple(hello.render_modes),
        hardware=hello.hardware,
        action_timeout=hello.real_time.action_timeout if hello.HasField("real_time") else None,
        labels=dict(hello.labels),
        instance_id=hello.instance_id,
        launch_index=hello.launch_index if hello.HasField("launch_index") else None,
        metadata=decode_named(hello.metadata, attachment, budget),
        exposed={one.name: one.is_method for one in hello.exposed},
    )


def _decode_behavior(behavior: pb.Behavior, spaces: SpaceDecoder) -> BehaviorSpec:
    return BehaviorSpec(
        behavior.name,
        spaces.decode(behavior.observation_space, f"the observation space of {behavior.name!r}"),
        spaces.decode(behavior.action_space, f"the action space of {behavior.name!r}"),
        behavior.capacity,
        behavior.has_masks or behavior.advisory_masks,
        behavior.advisory_masks,
    )


def _decode_arenas(arenas: pb.Arenas, spaces: SpaceDecoder) -> ArenaSpec:
    return ArenaSpec(
        arenas.count,
        tuple(Seat(seat.name, seat.behavior, seat.team) for seat in arenas.roster),
        spaces.decode(arenas.state_space, "the state space") if arenas.HasField("state_space") else None,
    )


def _decode_parameter(parameter: pb.Parameter, attachment: Bytes, budget: Budget) -> Parameter:
    try:
        return Parameter(
            decode_value(parameter.default_value, attachment, budget),
            parameter.low if parameter.HasField("low") else None,
            parameter.high if parameter.HasField("high") else None,
            [decode_value(choice, attachment, budget) for choice in parameter.choices],
            parameter.description,
            parameter.may_fail,
        )
    except UsageError as error:
        raise UsageError(f"in the parameter {parameter.name!r}, {error}") from None


def _check_rows_fit(hello: pb.Hello, budget: Budget) -> None:
    """The server keeps a row for every slot, so a row for every slot must fit in a frame."""
    for behavior in hello.behaviors:
        masks = mask_bytes(behavior.action_space) if behavior.has_masks or behavior.advisory_masks else 0
        size = max(row_bytes(behavior.observation_space) + masks, row_bytes(behavior.action_space))
        budget.spend(behavior.capacity * size, f"a batch of {behavior.capacity:,} {behavior.name!r} rows")
    if hello.arenas.HasField("state_space"):
        budget.spend(hello.arenas.count * row_bytes(hello.arenas.state_space), "a batch of every arena's state")

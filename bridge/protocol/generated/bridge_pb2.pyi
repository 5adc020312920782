from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Dtype(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DTYPE_UNSPECIFIED: _ClassVar[Dtype]
    DTYPE_FLOAT32: _ClassVar[Dtype]
    DTYPE_FLOAT64: _ClassVar[Dtype]
    DTYPE_FLOAT16: _ClassVar[Dtype]
    DTYPE_INT8: _ClassVar[Dtype]
    DTYPE_INT16: _ClassVar[Dtype]
    DTYPE_INT32: _ClassVar[Dtype]
    DTYPE_INT64: _ClassVar[Dtype]
    DTYPE_UINT8: _ClassVar[Dtype]
    DTYPE_UINT16: _ClassVar[Dtype]
    DTYPE_UINT32: _ClassVar[Dtype]
    DTYPE_UINT64: _ClassVar[Dtype]
    DTYPE_BOOL: _ClassVar[Dtype]
    DTYPE_TEXT: _ClassVar[Dtype]

class Container(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CONTAINER_UNSPECIFIED: _ClassVar[Container]
    CONTAINER_TUPLE: _ClassVar[Container]
    CONTAINER_SET: _ClassVar[Container]
    CONTAINER_FROZEN_SET: _ClassVar[Container]
    CONTAINER_GRAPH: _ClassVar[Container]
    CONTAINER_TEXT_ARRAY: _ClassVar[Container]
    CONTAINER_OBJECT_ARRAY: _ClassVar[Container]

class Capability(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CAPABILITY_UNSPECIFIED: _ClassVar[Capability]
    CAPABILITY_RESTART: _ClassVar[Capability]
    CAPABILITY_PARTIAL_RESET: _ClassVar[Capability]
    CAPABILITY_FLOAT64_ACTIONS: _ClassVar[Capability]
    CAPABILITY_ATTACHMENTS: _ClassVar[Capability]
    CAPABILITY_COMPRESSION: _ClassVar[Capability]
    CAPABILITY_DEMONSTRATION: _ClassVar[Capability]
    CAPABILITY_TYPED_VALUES: _ClassVar[Capability]
    CAPABILITY_LOOSE_ACTIONS: _ClassVar[Capability]
    CAPABILITY_CALL: _ClassVar[Capability]
    CAPABILITY_ADVISORY_MASKS: _ClassVar[Capability]
    CAPABILITY_PLANNED_FRAMES: _ClassVar[Capability]
DTYPE_UNSPECIFIED: Dtype
DTYPE_FLOAT32: Dtype
DTYPE_FLOAT64: Dtype
DTYPE_FLOAT16: Dtype
DTYPE_INT8: Dtype
DTYPE_INT16: Dtype
DTYPE_INT32: Dtype
DTYPE_INT64: Dtype
DTYPE_UINT8: Dtype
DTYPE_UINT16: Dtype
DTYPE_UINT32: Dtype
DTYPE_UINT64: Dtype
DTYPE_BOOL: Dtype
DTYPE_TEXT: Dtype
CONTAINER_UNSPECIFIED: Container
CONTAINER_TUPLE: Container
CONTAINER_SET: Container
CONTAINER_FROZEN_SET: Container
CONTAINER_GRAPH: Container
CONTAINER_TEXT_ARRAY: Container
CONTAINER_OBJECT_ARRAY: Container
CAPABILITY_UNSPECIFIED: Capability
CAPABILITY_RESTART: Capability
CAPABILITY_PARTIAL_RESET: Capability
CAPABILITY_FLOAT64_ACTIONS: Capability
CAPABILITY_ATTACHMENTS: Capability
CAPABILITY_COMPRESSION: Capability
CAPABILITY_DEMONSTRATION: Capability
CAPABILITY_TYPED_VALUES: Capability
CAPABILITY_LOOSE_ACTIONS: Capability
CAPABILITY_CALL: Capability
CAPABILITY_ADVISORY_MASKS: Capability
CAPABILITY_PLANNED_FRAMES: Capability

class ExchangeRequest(_message.Message):
    __slots__ = ("attachment", "hello", "tick", "info_layout")
    ATTACHMENT_FIELD_NUMBER: _ClassVar[int]
    HELLO_FIELD_NUMBER: _ClassVar[int]
    TICK_FIELD_NUMBER: _ClassVar[int]
    INFO_LAYOUT_FIELD_NUMBER: _ClassVar[int]
    attachment: bytes
    hello: Hello
    tick: Tick
    info_layout: InfoLayout
    def __init__(self, attachment: _Optional[bytes] = ..., hello: _Optional[_Union[Hello, _Mapping]] = ..., tick: _Optional[_Union[Tick, _Mapping]] = ..., info_layout: _Optional[_Union[InfoLayout, _Mapping]] = ...) -> None: ...

class ExchangeResponse(_message.Message):
    __slots__ = ("attachment", "welcome", "command", "refusal")
    ATTACHMENT_FIELD_NUMBER: _ClassVar[int]
    WELCOME_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    attachment: bytes
    welcome: Welcome
    command: Command
    refusal: Refusal
    def __init__(self, attachment: _Optional[bytes] = ..., welcome: _Optional[_Union[Welcome, _Mapping]] = ..., command: _Optional[_Union[Command, _Mapping]] = ..., refusal: _Optional[_Union[Refusal, _Mapping]] = ...) -> None: ...

class Tensor(_message.Message):
    __slots__ = ("dtype", "shape", "data", "offset", "length", "texts", "compressed")
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    TEXTS_FIELD_NUMBER: _ClassVar[int]
    COMPRESSED_FIELD_NUMBER: _ClassVar[int]
    dtype: Dtype
    shape: _containers.RepeatedScalarFieldContainer[int]
    data: bytes
    offset: int
    length: int
    texts: _containers.RepeatedScalarFieldContainer[str]
    compressed: bool
    def __init__(self, dtype: _Optional[_Union[Dtype, str]] = ..., shape: _Optional[_Iterable[int]] = ..., data: _Optional[bytes] = ..., offset: _Optional[int] = ..., length: _Optional[int] = ..., texts: _Optional[_Iterable[str]] = ..., compressed: bool = ...) -> None: ...

class Column(_message.Message):
    __slots__ = ("key", "tensor", "values")
    KEY_FIELD_NUMBER: _ClassVar[int]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    key: str
    tensor: Tensor
    values: _containers.RepeatedCompositeFieldContainer[Value]
    def __init__(self, key: _Optional[str] = ..., tensor: _Optional[_Union[Tensor, _Mapping]] = ..., values: _Optional[_Iterable[_Union[Value, _Mapping]]] = ...) -> None: ...

class Value(_message.Message):
    __slots__ = ("flag", "integer", "number", "text", "tensor", "items", "fields", "binary", "dtype")
    FLAG_FIELD_NUMBER: _ClassVar[int]
    INTEGER_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    BINARY_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    flag: bool
    integer: int
    number: float
    text: str
    tensor: Tensor
    items: ValueList
    fields: ValueMap
    binary: bytes
    dtype: Dtype
    def __init__(self, flag: bool = ..., integer: _Optional[int] = ..., number: _Optional[float] = ..., text: _Optional[str] = ..., tensor: _Optional[_Union[Tensor, _Mapping]] = ..., items: _Optional[_Union[ValueList, _Mapping]] = ..., fields: _Optional[_Union[ValueMap, _Mapping]] = ..., binary: _Optional[bytes] = ..., dtype: _Optional[_Union[Dtype, str]] = ...) -> None: ...

class ValueList(_message.Message):
    __slots__ = ("items", "container")
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    CONTAINER_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[Value]
    container: Container
    def __init__(self, items: _Optional[_Iterable[_Union[Value, _Mapping]]] = ..., container: _Optional[_Union[Container, str]] = ...) -> None: ...

class ValueMap(_message.Message):
    __slots__ = ("fields",)
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    fields: _containers.RepeatedCompositeFieldContainer[NamedValue]
    def __init__(self, fields: _Optional[_Iterable[_Union[NamedValue, _Mapping]]] = ...) -> None: ...

class NamedValue(_message.Message):
    __slots__ = ("name", "value", "key")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    name: str
    value: Value
    key: Value
    def __init__(self, name: _Optional[str] = ..., value: _Optional[_Union[Value, _Mapping]] = ..., key: _Optional[_Union[Value, _Mapping]] = ...) -> None: ...

class Space(_message.Message):
    __slots__ = ("box", "discrete", "multi_discrete", "multi_binary", "text", "tuple", "dict", "keyed_dict", "entity_list", "sequence", "graph", "one_of", "custom")
    BOX_FIELD_NUMBER: _ClassVar[int]
    DISCRETE_FIELD_NUMBER: _ClassVar[int]
    MULTI_DISCRETE_FIELD_NUMBER: _ClassVar[int]
    MULTI_BINARY_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    TUPLE_FIELD_NUMBER: _ClassVar[int]
    DICT_FIELD_NUMBER: _ClassVar[int]
    KEYED_DICT_FIELD_NUMBER: _ClassVar[int]
    ENTITY_LIST_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    ONE_OF_FIELD_NUMBER: _ClassVar[int]
    CUSTOM_FIELD_NUMBER: _ClassVar[int]
    box: BoxSpace
    discrete: DiscreteSpace
    multi_discrete: MultiDiscreteSpace
    multi_binary: MultiBinarySpace
    text: TextSpace
    tuple: TupleSpace
    dict: DictSpace
    keyed_dict: DictSpace
    entity_list: EntityListSpace
    sequence: SequenceSpace
    graph: GraphSpace
    one_of: OneOfSpace
    custom: CustomSpace
    def __init__(self, box: _Optional[_Union[BoxSpace, _Mapping]] = ..., discrete: _Optional[_Union[DiscreteSpace, _Mapping]] = ..., multi_discrete: _Optional[_Union[MultiDiscreteSpace, _Mapping]] = ..., multi_binary: _Optional[_Union[MultiBinarySpace, _Mapping]] = ..., text: _Optional[_Union[TextSpace, _Mapping]] = ..., tuple: _Optional[_Union[TupleSpace, _Mapping]] = ..., dict: _Optional[_Union[DictSpace, _Mapping]] = ..., keyed_dict: _Optional[_Union[DictSpace, _Mapping]] = ..., entity_list: _Optional[_Union[EntityListSpace, _Mapping]] = ..., sequence: _Optional[_Union[SequenceSpace, _Mapping]] = ..., graph: _Optional[_Union[GraphSpace, _Mapping]] = ..., one_of: _Optional[_Union[OneOfSpace, _Mapping]] = ..., custom: _Optional[_Union[CustomSpace, _Mapping]] = ...) -> None: ...

class BoxSpace(_message.Message):
    __slots__ = ("dtype", "shape", "low", "high")
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    dtype: Dtype
    shape: _containers.RepeatedScalarFieldContainer[int]
    low: Tensor
    high: Tensor
    def __init__(self, dtype: _Optional[_Union[Dtype, str]] = ..., shape: _Optional[_Iterable[int]] = ..., low: _Optional[_Union[Tensor, _Mapping]] = ..., high: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...

class DiscreteSpace(_message.Message):
    __slots__ = ("n", "start", "dtype")
    N_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    n: int
    start: int
    dtype: Dtype
    def __init__(self, n: _Optional[int] = ..., start: _Optional[int] = ..., dtype: _Optional[_Union[Dtype, str]] = ...) -> None: ...

class MultiDiscreteSpace(_message.Message):
    __slots__ = ("sizes", "starts", "shape", "dtype")
    SIZES_FIELD_NUMBER: _ClassVar[int]
    STARTS_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    sizes: _containers.RepeatedScalarFieldContainer[int]
    starts: _containers.RepeatedScalarFieldContainer[int]
    shape: _containers.RepeatedScalarFieldContainer[int]
    dtype: Dtype
    def __init__(self, sizes: _Optional[_Iterable[int]] = ..., starts: _Optional[_Iterable[int]] = ..., shape: _Optional[_Iterable[int]] = ..., dtype: _Optional[_Union[Dtype, str]] = ...) -> None: ...

class MultiBinarySpace(_message.Message):
    __slots__ = ("shape",)
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, shape: _Optional[_Iterable[int]] = ...) -> None: ...

class TextSpace(_message.Message):
    __slots__ = ("min_length", "max_length", "charset")
    MIN_LENGTH_FIELD_NUMBER: _ClassVar[int]
    MAX_LENGTH_FIELD_NUMBER: _ClassVar[int]
    CHARSET_FIELD_NUMBER: _ClassVar[int]
    min_length: int
    max_length: int
    charset: str
    def __init__(self, min_length: _Optional[int] = ..., max_length: _Optional[int] = ..., charset: _Optional[str] = ...) -> None: ...

class TupleSpace(_message.Message):
    __slots__ = ("spaces",)
    SPACES_FIELD_NUMBER: _ClassVar[int]
    spaces: _containers.RepeatedCompositeFieldContainer[Space]
    def __init__(self, spaces: _Optional[_Iterable[_Union[Space, _Mapping]]] = ...) -> None: ...

class DictSpace(_message.Message):
    __slots__ = ("entries",)
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.RepeatedCompositeFieldContainer[NamedSpace]
    def __init__(self, entries: _Optional[_Iterable[_Union[NamedSpace, _Mapping]]] = ...) -> None: ...

class NamedSpace(_message.Message):
    __slots__ = ("name", "space", "key")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SPACE_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    name: str
    space: Space
    key: Value
    def __init__(self, name: _Optional[str] = ..., space: _Optional[_Union[Space, _Mapping]] = ..., key: _Optional[_Union[Value, _Mapping]] = ...) -> None: ...

class EntityListSpace(_message.Message):
    __slots__ = ("item", "max_length")
    ITEM_FIELD_NUMBER: _ClassVar[int]
    MAX_LENGTH_FIELD_NUMBER: _ClassVar[int]
    item: Space
    max_length: int
    def __init__(self, item: _Optional[_Union[Space, _Mapping]] = ..., max_length: _Optional[int] = ...) -> None: ...

class SequenceSpace(_message.Message):
    __slots__ = ("item", "stack")
    ITEM_FIELD_NUMBER: _ClassVar[int]
    STACK_FIELD_NUMBER: _ClassVar[int]
    item: Space
    stack: bool
    def __init__(self, item: _Optional[_Union[Space, _Mapping]] = ..., stack: bool = ...) -> None: ...

class GraphSpace(_message.Message):
    __slots__ = ("node", "edge")
    NODE_FIELD_NUMBER: _ClassVar[int]
    EDGE_FIELD_NUMBER: _ClassVar[int]
    node: Space
    edge: Space
    def __init__(self, node: _Optional[_Union[Space, _Mapping]] = ..., edge: _Optional[_Union[Space, _Mapping]] = ...) -> None: ...

class OneOfSpace(_message.Message):
    __slots__ = ("spaces",)
    SPACES_FIELD_NUMBER: _ClassVar[int]
    spaces: _containers.RepeatedCompositeFieldContainer[Space]
    def __init__(self, spaces: _Optional[_Iterable[_Union[Space, _Mapping]]] = ...) -> None: ...

class CustomSpace(_message.Message):
    __slots__ = ("name", "is_text", "examples")
    NAME_FIELD_NUMBER: _ClassVar[int]
    IS_TEXT_FIELD_NUMBER: _ClassVar[int]
    EXAMPLES_FIELD_NUMBER: _ClassVar[int]
    name: str
    is_text: bool
    examples: _containers.RepeatedCompositeFieldContainer[Value]
    def __init__(self, name: _Optional[str] = ..., is_text: bool = ..., examples: _Optional[_Iterable[_Union[Value, _Mapping]]] = ...) -> None: ...

class Hello(_message.Message):
    __slots__ = ("protocol_version", "capabilities", "name", "labels", "instance_id", "launch_index", "behaviors", "arenas", "parameters", "step_duration", "max_episode_steps", "max_episode_seconds", "render_modes", "hardware", "real_time", "metadata", "exposed")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    PROTOCOL_VERSION_FIELD_NUMBER: _ClassVar[int]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    LAUNCH_INDEX_FIELD_NUMBER: _ClassVar[int]
    BEHAVIORS_FIELD_NUMBER: _ClassVar[int]
    ARENAS_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    STEP_DURATION_FIELD_NUMBER: _ClassVar[int]
    MAX_EPISODE_STEPS_FIELD_NUMBER: _ClassVar[int]
    MAX_EPISODE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    RENDER_MODES_FIELD_NUMBER: _ClassVar[int]
    HARDWARE_FIELD_NUMBER: _ClassVar[int]
    REAL_TIME_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    EXPOSED_FIELD_NUMBER: _ClassVar[int]
    protocol_version: int
    capabilities: _containers.RepeatedScalarFieldContainer[Capability]
    name: str
    labels: _containers.ScalarMap[str, str]
    instance_id: str
    launch_index: int
    behaviors: _containers.RepeatedCompositeFieldContainer[Behavior]
    arenas: Arenas
    parameters: _containers.RepeatedCompositeFieldContainer[Parameter]
    step_duration: float
    max_episode_steps: int
    max_episode_seconds: float
    render_modes: _containers.RepeatedScalarFieldContainer[str]
    hardware: bool
    real_time: RealTime
    metadata: _containers.RepeatedCompositeFieldContainer[NamedValue]
    exposed: _containers.RepeatedCompositeFieldContainer[Exposed]
    def __init__(self, protocol_version: _Optional[int] = ..., capabilities: _Optional[_Iterable[_Union[Capability, str]]] = ..., name: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., instance_id: _Optional[str] = ..., launch_index: _Optional[int] = ..., behaviors: _Optional[_Iterable[_Union[Behavior, _Mapping]]] = ..., arenas: _Optional[_Union[Arenas, _Mapping]] = ..., parameters: _Optional[_Iterable[_Union[Parameter, _Mapping]]] = ..., step_duration: _Optional[float] = ..., max_episode_steps: _Optional[int] = ..., max_episode_seconds: _Optional[float] = ..., render_modes: _Optional[_Iterable[str]] = ..., hardware: bool = ..., real_time: _Optional[_Union[RealTime, _Mapping]] = ..., metadata: _Optional[_Iterable[_Union[NamedValue, _Mapping]]] = ..., exposed: _Optional[_Iterable[_Union[Exposed, _Mapping]]] = ...) -> None: ...

class Exposed(_message.Message):
    __slots__ = ("name", "is_method")
    NAME_FIELD_NUMBER: _ClassVar[int]
    IS_METHOD_FIELD_NUMBER: _ClassVar[int]
    name: str
    is_method: bool
    def __init__(self, name: _Optional[str] = ..., is_method: bool = ...) -> None: ...

class Behavior(_message.Message):
    __slots__ = ("name", "observation_space", "action_space", "capacity", "has_masks", "advisory_masks")
    NAME_FIELD_NUMBER: _ClassVar[int]
    OBSERVATION_SPACE_FIELD_NUMBER: _ClassVar[int]
    ACTION_SPACE_FIELD_NUMBER: _ClassVar[int]
    CAPACITY_FIELD_NUMBER: _ClassVar[int]
    HAS_MASKS_FIELD_NUMBER: _ClassVar[int]
    ADVISORY_MASKS_FIELD_NUMBER: _ClassVar[int]
    name: str
    observation_space: Space
    action_space: Space
    capacity: int
    has_masks: bool
    advisory_masks: bool
    def __init__(self, name: _Optional[str] = ..., observation_space: _Optional[_Union[Space, _Mapping]] = ..., action_space: _Optional[_Union[Space, _Mapping]] = ..., capacity: _Optional[int] = ..., has_masks: bool = ..., advisory_masks: bool = ...) -> None: ...

class Arenas(_message.Message):
    __slots__ = ("count", "roster", "state_space")
    COUNT_FIELD_NUMBER: _ClassVar[int]
    ROSTER_FIELD_NUMBER: _ClassVar[int]
    STATE_SPACE_FIELD_NUMBER: _ClassVar[int]
    count: int
    roster: _containers.RepeatedCompositeFieldContainer[Seat]
    state_space: Space
    def __init__(self, count: _Optional[int] = ..., roster: _Optional[_Iterable[_Union[Seat, _Mapping]]] = ..., state_space: _Optional[_Union[Space, _Mapping]] = ...) -> None: ...

class Seat(_message.Message):
    __slots__ = ("name", "behavior", "team")
    NAME_FIELD_NUMBER: _ClassVar[int]
    BEHAVIOR_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    name: str
    behavior: str
    team: str
    def __init__(self, name: _Optional[str] = ..., behavior: _Optional[str] = ..., team: _Optional[str] = ...) -> None: ...

class Parameter(_message.Message):
    __slots__ = ("name", "default_value", "low", "high", "choices", "description", "may_fail")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_VALUE_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    CHOICES_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    MAY_FAIL_FIELD_NUMBER: _ClassVar[int]
    name: str
    default_value: Value
    low: float
    high: float
    choices: _containers.RepeatedCompositeFieldContainer[Value]
    description: str
    may_fail: bool
    def __init__(self, name: _Optional[str] = ..., default_value: _Optional[_Union[Value, _Mapping]] = ..., low: _Optional[float] = ..., high: _Optional[float] = ..., choices: _Optional[_Iterable[_Union[Value, _Mapping]]] = ..., description: _Optional[str] = ..., may_fail: bool = ...) -> None: ...

class RealTime(_message.Message):
    __slots__ = ("action_timeout",)
    ACTION_TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    action_timeout: float
    def __init__(self, action_timeout: _Optional[float] = ...) -> None: ...

class Welcome(_message.Message):
    __slots__ = ("protocol_version", "capabilities", "max_frame_bytes", "max_agents", "max_nesting")
    PROTOCOL_VERSION_FIELD_NUMBER: _ClassVar[int]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    MAX_FRAME_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_AGENTS_FIELD_NUMBER: _ClassVar[int]
    MAX_NESTING_FIELD_NUMBER: _ClassVar[int]
    protocol_version: int
    capabilities: _containers.RepeatedScalarFieldContainer[Capability]
    max_frame_bytes: int
    max_agents: int
    max_nesting: int
    def __init__(self, protocol_version: _Optional[int] = ..., capabilities: _Optional[_Iterable[_Union[Capability, str]]] = ..., max_frame_bytes: _Optional[int] = ..., max_agents: _Optional[int] = ..., max_nesting: _Optional[int] = ...) -> None: ...

class Refusal(_message.Message):
    __slots__ = ("reason",)
    REASON_FIELD_NUMBER: _ClassVar[int]
    reason: str
    def __init__(self, reason: _Optional[str] = ...) -> None: ...

class Command(_message.Message):
    __slots__ = ("number", "reset", "step", "set_parameters", "render", "release", "quit", "call")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    RESET_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    SET_PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    RENDER_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    QUIT_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    number: int
    reset: Reset
    step: Step
    set_parameters: SetParameters
    render: Render
    release: Release
    quit: Quit
    call: Call
    def __init__(self, number: _Optional[int] = ..., reset: _Optional[_Union[Reset, _Mapping]] = ..., step: _Optional[_Union[Step, _Mapping]] = ..., set_parameters: _Optional[_Union[SetParameters, _Mapping]] = ..., render: _Optional[_Union[Render, _Mapping]] = ..., release: _Optional[_Union[Release, _Mapping]] = ..., quit: _Optional[_Union[Quit, _Mapping]] = ..., call: _Optional[_Union[Call, _Mapping]] = ...) -> None: ...

class Selection(_message.Message):
    __slots__ = ("agents", "arenas", "arena_seeds")
    AGENTS_FIELD_NUMBER: _ClassVar[int]
    ARENAS_FIELD_NUMBER: _ClassVar[int]
    ARENA_SEEDS_FIELD_NUMBER: _ClassVar[int]
    agents: _containers.RepeatedCompositeFieldContainer[AgentSelection]
    arenas: _containers.RepeatedScalarFieldContainer[int]
    arena_seeds: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, agents: _Optional[_Iterable[_Union[AgentSelection, _Mapping]]] = ..., arenas: _Optional[_Iterable[int]] = ..., arena_seeds: _Optional[_Iterable[int]] = ...) -> None: ...

class AgentSelection(_message.Message):
    __slots__ = ("behavior", "ids", "seeds")
    BEHAVIOR_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    SEEDS_FIELD_NUMBER: _ClassVar[int]
    behavior: int
    ids: _containers.RepeatedScalarFieldContainer[int]
    seeds: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, behavior: _Optional[int] = ..., ids: _Optional[_Iterable[int]] = ..., seeds: _Optional[_Iterable[int]] = ...) -> None: ...

class Reset(_message.Message):
    __slots__ = ("everything", "seed", "targets", "options")
    EVERYTHING_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    everything: bool
    seed: int
    targets: Selection
    options: _containers.RepeatedCompositeFieldContainer[NamedValue]
    def __init__(self, everything: bool = ..., seed: _Optional[int] = ..., targets: _Optional[_Union[Selection, _Mapping]] = ..., options: _Optional[_Iterable[_Union[NamedValue, _Mapping]]] = ...) -> None: ...

class Step(_message.Message):
    __slots__ = ("actions", "reset", "truncate", "restart", "demonstration")
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    RESET_FIELD_NUMBER: _ClassVar[int]
    TRUNCATE_FIELD_NUMBER: _ClassVar[int]
    RESTART_FIELD_NUMBER: _ClassVar[int]
    DEMONSTRATION_FIELD_NUMBER: _ClassVar[int]
    actions: _containers.RepeatedCompositeFieldContainer[Actions]
    reset: Selection
    truncate: Selection
    restart: bool
    demonstration: bool
    def __init__(self, actions: _Optional[_Iterable[_Union[Actions, _Mapping]]] = ..., reset: _Optional[_Union[Selection, _Mapping]] = ..., truncate: _Optional[_Union[Selection, _Mapping]] = ..., restart: bool = ..., demonstration: bool = ...) -> None: ...

class Actions(_message.Message):
    __slots__ = ("behavior", "count", "ids", "actions")
    BEHAVIOR_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    behavior: int
    count: int
    ids: Tensor
    actions: _containers.RepeatedCompositeFieldContainer[Column]
    def __init__(self, behavior: _Optional[int] = ..., count: _Optional[int] = ..., ids: _Optional[_Union[Tensor, _Mapping]] = ..., actions: _Optional[_Iterable[_Union[Column, _Mapping]]] = ...) -> None: ...

class SetParameters(_message.Message):
    __slots__ = ("values",)
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedCompositeFieldContainer[NamedValue]
    def __init__(self, values: _Optional[_Iterable[_Union[NamedValue, _Mapping]]] = ...) -> None: ...

class Render(_message.Message):
    __slots__ = ("mode",)
    MODE_FIELD_NUMBER: _ClassVar[int]
    mode: str
    def __init__(self, mode: _Optional[str] = ...) -> None: ...

class Call(_message.Message):
    __slots__ = ("name", "behavior", "ids", "arguments", "keywords", "values")
    NAME_FIELD_NUMBER: _ClassVar[int]
    BEHAVIOR_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    KEYWORDS_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    name: str
    behavior: int
    ids: _containers.RepeatedScalarFieldContainer[int]
    arguments: _containers.RepeatedCompositeFieldContainer[Value]
    keywords: _containers.RepeatedCompositeFieldContainer[NamedValue]
    values: _containers.RepeatedCompositeFieldContainer[Value]
    def __init__(self, name: _Optional[str] = ..., behavior: _Optional[int] = ..., ids: _Optional[_Iterable[int]] = ..., arguments: _Optional[_Iterable[_Union[Value, _Mapping]]] = ..., keywords: _Optional[_Iterable[_Union[NamedValue, _Mapping]]] = ..., values: _Optional[_Iterable[_Union[Value, _Mapping]]] = ...) -> None: ...

class Release(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Quit(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Tick(_message.Message):
    __slots__ = ("number", "command", "elapsed", "events", "pictures", "error", "goodbye", "results", "call_failure")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    ELAPSED_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    PICTURES_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    GOODBYE_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    CALL_FAILURE_FIELD_NUMBER: _ClassVar[int]
    number: int
    command: int
    elapsed: float
    events: _containers.RepeatedCompositeFieldContainer[Event]
    pictures: _containers.RepeatedCompositeFieldContainer[Value]
    error: Failure
    goodbye: Goodbye
    results: _containers.RepeatedCompositeFieldContainer[Value]
    call_failure: Failure
    def __init__(self, number: _Optional[int] = ..., command: _Optional[int] = ..., elapsed: _Optional[float] = ..., events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ..., pictures: _Optional[_Iterable[_Union[Value, _Mapping]]] = ..., error: _Optional[_Union[Failure, _Mapping]] = ..., goodbye: _Optional[_Union[Goodbye, _Mapping]] = ..., results: _Optional[_Iterable[_Union[Value, _Mapping]]] = ..., call_failure: _Optional[_Union[Failure, _Mapping]] = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ("message",)
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    message: str
    def __init__(self, message: _Optional[str] = ...) -> None: ...

class Goodbye(_message.Message):
    __slots__ = ("reason",)
    REASON_FIELD_NUMBER: _ClassVar[int]
    reason: str
    def __init__(self, reason: _Optional[str] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("agents_added", "agents_removed", "agents_reset", "batch", "arenas_reset", "arena_batch")
    AGENTS_ADDED_FIELD_NUMBER: _ClassVar[int]
    AGENTS_REMOVED_FIELD_NUMBER: _ClassVar[int]
    AGENTS_RESET_FIELD_NUMBER: _ClassVar[int]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    ARENAS_RESET_FIELD_NUMBER: _ClassVar[int]
    ARENA_BATCH_FIELD_NUMBER: _ClassVar[int]
    agents_added: AgentsAdded
    agents_removed: AgentsRemoved
    agents_reset: AgentsReset
    batch: Batch
    arenas_reset: ArenasReset
    arena_batch: ArenaBatch
    def __init__(self, agents_added: _Optional[_Union[AgentsAdded, _Mapping]] = ..., agents_removed: _Optional[_Union[AgentsRemoved, _Mapping]] = ..., agents_reset: _Optional[_Union[AgentsReset, _Mapping]] = ..., batch: _Optional[_Union[Batch, _Mapping]] = ..., arenas_reset: _Optional[_Union[ArenasReset, _Mapping]] = ..., arena_batch: _Optional[_Union[ArenaBatch, _Mapping]] = ...) -> None: ...

class AgentsAdded(_message.Message):
    __slots__ = ("behavior", "ids")
    BEHAVIOR_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    behavior: int
    ids: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, behavior: _Optional[int] = ..., ids: _Optional[_Iterable[int]] = ...) -> None: ...

class AgentsRemoved(_message.Message):
    __slots__ = ("behavior", "ids", "rewards", "completions")
    BEHAVIOR_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    REWARDS_FIELD_NUMBER: _ClassVar[int]
    COMPLETIONS_FIELD_NUMBER: _ClassVar[int]
    behavior: int
    ids: _containers.RepeatedScalarFieldContainer[int]
    rewards: _containers.RepeatedScalarFieldContainer[float]
    completions: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, behavior: _Optional[int] = ..., ids: _Optional[_Iterable[int]] = ..., rewards: _Optional[_Iterable[float]] = ..., completions: _Optional[_Iterable[int]] = ...) -> None: ...

class AgentsReset(_message.Message):
    __slots__ = ("behavior", "ids", "rewards")
    BEHAVIOR_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    REWARDS_FIELD_NUMBER: _ClassVar[int]
    behavior: int
    ids: _containers.RepeatedScalarFieldContainer[int]
    rewards: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, behavior: _Optional[int] = ..., ids: _Optional[_Iterable[int]] = ..., rewards: _Optional[_Iterable[float]] = ...) -> None: ...

class ArenasReset(_message.Message):
    __slots__ = ("ids",)
    IDS_FIELD_NUMBER: _ClassVar[int]
    ids: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, ids: _Optional[_Iterable[int]] = ...) -> None: ...

class Batch(_message.Message):
    __slots__ = ("behavior", "count", "ids", "observations", "rewards", "completions", "deciding", "masks", "info", "actions")
    BEHAVIOR_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    OBSERVATIONS_FIELD_NUMBER: _ClassVar[int]
    REWARDS_FIELD_NUMBER: _ClassVar[int]
    COMPLETIONS_FIELD_NUMBER: _ClassVar[int]
    DECIDING_FIELD_NUMBER: _ClassVar[int]
    MASKS_FIELD_NUMBER: _ClassVar[int]
    INFO_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    behavior: int
    count: int
    ids: Tensor
    observations: _containers.RepeatedCompositeFieldContainer[Column]
    rewards: Tensor
    completions: Tensor
    deciding: Tensor
    masks: _containers.RepeatedCompositeFieldContainer[Column]
    info: _containers.RepeatedCompositeFieldContainer[InfoColumn]
    actions: _containers.RepeatedCompositeFieldContainer[Column]
    def __init__(self, behavior: _Optional[int] = ..., count: _Optional[int] = ..., ids: _Optional[_Union[Tensor, _Mapping]] = ..., observations: _Optional[_Iterable[_Union[Column, _Mapping]]] = ..., rewards: _Optional[_Union[Tensor, _Mapping]] = ..., completions: _Optional[_Union[Tensor, _Mapping]] = ..., deciding: _Optional[_Union[Tensor, _Mapping]] = ..., masks: _Optional[_Iterable[_Union[Column, _Mapping]]] = ..., info: _Optional[_Iterable[_Union[InfoColumn, _Mapping]]] = ..., actions: _Optional[_Iterable[_Union[Column, _Mapping]]] = ...) -> None: ...

class ArenaBatch(_message.Message):
    __slots__ = ("count", "ids", "states", "team_rewards", "completions", "info")
    COUNT_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    STATES_FIELD_NUMBER: _ClassVar[int]
    TEAM_REWARDS_FIELD_NUMBER: _ClassVar[int]
    COMPLETIONS_FIELD_NUMBER: _ClassVar[int]
    INFO_FIELD_NUMBER: _ClassVar[int]
    count: int
    ids: Tensor
    states: _containers.RepeatedCompositeFieldContainer[Column]
    team_rewards: Tensor
    completions: Tensor
    info: _containers.RepeatedCompositeFieldContainer[InfoColumn]
    def __init__(self, count: _Optional[int] = ..., ids: _Optional[_Union[Tensor, _Mapping]] = ..., states: _Optional[_Iterable[_Union[Column, _Mapping]]] = ..., team_rewards: _Optional[_Union[Tensor, _Mapping]] = ..., completions: _Optional[_Union[Tensor, _Mapping]] = ..., info: _Optional[_Iterable[_Union[InfoColumn, _Mapping]]] = ...) -> None: ...

class InfoColumn(_message.Message):
    __slots__ = ("path", "tensor", "values", "present", "keys", "numpy_scalars", "row_types")
    PATH_FIELD_NUMBER: _ClassVar[int]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    PRESENT_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    NUMPY_SCALARS_FIELD_NUMBER: _ClassVar[int]
    ROW_TYPES_FIELD_NUMBER: _ClassVar[int]
    path: _containers.RepeatedScalarFieldContainer[str]
    tensor: Tensor
    values: _containers.RepeatedCompositeFieldContainer[Value]
    present: Tensor
    keys: _containers.RepeatedCompositeFieldContainer[Value]
    numpy_scalars: bool
    row_types: Tensor
    def __init__(self, path: _Optional[_Iterable[str]] = ..., tensor: _Optional[_Union[Tensor, _Mapping]] = ..., values: _Optional[_Iterable[_Union[Value, _Mapping]]] = ..., present: _Optional[_Union[Tensor, _Mapping]] = ..., keys: _Optional[_Iterable[_Union[Value, _Mapping]]] = ..., numpy_scalars: bool = ..., row_types: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...

class InfoLayout(_message.Message):
    __slots__ = ("columns",)
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    columns: _containers.RepeatedCompositeFieldContainer[PlannedInfo]
    def __init__(self, columns: _Optional[_Iterable[_Union[PlannedInfo, _Mapping]]] = ...) -> None: ...

class PlannedInfo(_message.Message):
    __slots__ = ("block", "path", "dtype", "shape", "has_present", "numpy_scalars")
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    HAS_PRESENT_FIELD_NUMBER: _ClassVar[int]
    NUMPY_SCALARS_FIELD_NUMBER: _ClassVar[int]
    block: int
    path: _containers.RepeatedScalarFieldContainer[str]
    dtype: Dtype
    shape: _containers.RepeatedScalarFieldContainer[int]
    has_present: bool
    numpy_scalars: bool
    def __init__(self, block: _Optional[int] = ..., path: _Optional[_Iterable[str]] = ..., dtype: _Optional[_Union[Dtype, str]] = ..., shape: _Optional[_Iterable[int]] = ..., has_present: bool = ..., numpy_scalars: bool = ...) -> None: ...

"""How a planned tick lays out its rows: a byte of status for each slot, and then blocks of columns."""

import struct
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from bridge.protocol.codec.blocks import Block, Column, bit_test, flagged, leaf_columns
from bridge.protocol.events import ArenaBatch, Batch
from bridge.protocol.info import Info, InfoColumn, Path
from bridge.protocol.spec import SimulatorSpec
from bridge.protocol.tensors import BOOL, FLOAT64, UINT8, Array, Bytes, Dtype, Shape

AnyBatch: TypeAlias = Batch | ArenaBatch

TICK_HEADER = struct.Struct("<Qd")
"""The tick's number, and the seconds that passed."""

# The bits of a status.
LATE_COMPLETION = 3
NO_LATE_ROW = 4
RESET = 8
HAS_EARLY_ROW = 16
EARLY_COMPLETION_SHIFT = 5
ONLY_REPORTS = 128

EARLY_STATUS = np.array([HAS_EARLY_ROW | completion << EARLY_COMPLETION_SHIFT for completion in range(4)], UINT8)
"""By the completion of an early row, the bits that say so."""

RESTARTS = bytes(EARLY_STATUS[1:] | RESET)
"""The statuses of a final row, a reset and a running first row."""

STATUSES = range(256)
IS_RESET = bit_test(RESET)
_ONLY_REPORTS = bit_test(ONLY_REPORTS)

# The groups of a block's columns, in their order.
_REWARDS, _LEAVES, _MASKS, _INFO = range(4)


class InfoKind(NamedTuple):
    """An info column, as PlannedInfo describes it."""

    block: int
    path: Path
    dtype: Dtype
    shape: Shape
    has_present: bool
    numpy_scalars: bool


class Phase:
    """How the statuses describe the early rows, or the late ones. Each is an argument of `bytes.translate`."""

    def __init__(self, has_row: Iterable[bool], completion_shift: int) -> None:
        self.has_row = bytes(has_row)
        self.without_row = bytes(status for status in STATUSES if not self.has_row[status])
        self.completion = bytes(status >> completion_shift & LATE_COMPLETION for status in STATUSES)


EARLY = Phase((bool(status & HAS_EARLY_ROW) for status in STATUSES), EARLY_COMPLETION_SHIFT)
LATE = Phase((not status & NO_LATE_ROW for status in STATUSES), 0)


class RowsBlock:
    """The early or the late rows of one table: rewards, leaves and masks, and then info."""

    def __init__(self, spec: SimulatorSpec, behavior: int, phase: Phase, info: list[InfoKind]) -> None:
        self.behavior = behavior
        """Negative for the arenas."""
        self._phase = phase
        masks: list[Column] = []
        if behavior >= 0:
            own = spec.behaviors[behavior]
            reward_shape: Shape = ()
            leaves = own.observations.leaves
            if own.has_masks:
                masks = [Column((_MASKS, leaf.key), BOOL, (leaf.mask_size,)) for leaf in own.actions.maskable]
        else:
            assert spec.arenas is not None
            reward_shape = (len(spec.arenas.teams),)
            leaves = () if spec.arenas.states is None else spec.arenas.states.leaves
        columns = [Column((_REWARDS, ""), FLOAT64, reward_shape), *leaf_columns(_LEAVES, leaves), *masks]
        self.leaves = slice(1, 1 + len(leaves))
        self.masks = slice(self.leaves.stop, len(columns))
        self.info_arrays = slice(len(columns), None)
        self.values = Block(columns)
        """The columns that Hello fixes."""
        self.info_kinds = info
        info_columns: list[Column] = []
        for kind in info:
            info_columns.append(Column((_INFO, len(info_columns)), kind.dtype, kind.shape))
            if kind.has_present:
                info_columns.append(Column((_INFO, len(info_columns)), BOOL, ()))
        self.info = Block(info_columns)
        self.all = Block([*columns, *info_columns])

    def read(self, status: bytes, attachment: Bytes, offset: int) -> tuple[AnyBatch | None, int]:
        """The block's batch, or None if it has no rows, and the offset at which it ends."""
        phase = self._phase
        sent_completions = status.translate(phase.completion, phase.without_row)
        count = len(sent_completions)
        if not count:
            return None, offset
        ids = None if count == len(status) else flagged(status.translate(phase.has_row))
        completions = np.ndarray(count, UINT8, sent_completions).copy()
        arrays = self.all.read(attachment, offset, count)
        info = self.info_of(arrays[self.info_arrays]) if self.info_kinds else {}
        end = offset + count * self.all.row_bytes
        leaves = arrays[self.leaves]
        if self.behavior < 0:
            return ArenaBatch(np.arange(count) if ids is None else ids, leaves, arrays[0], completions, info), end
        deciding = None
        # A byte is ASCII unless its highest bit is set, which is ONLY_REPORTS.
        if phase is LATE and not status.isascii():
            deciding = ~np.frombuffer(status.translate(_ONLY_REPORTS, phase.without_row), BOOL)
        return Batch(self.behavior, ids, leaves, arrays[0], completions, deciding, arrays[self.masks], info, []), end

    def info_of(self, arrays: list[Array]) -> Info:
        """From the arrays of the info's columns. The list is used up."""
        info = {}
        for kind in self.info_kinds:
            info[kind.path] = InfoColumn(arrays.pop(0), arrays.pop(0) if kind.has_present else None, kind.numpy_scalars)
        return info


def plan_blocks(spec: SimulatorSpec, info: Iterable[InfoKind]) -> list[RowsBlock]:
    """Every block of a tick that has these info columns."""
    behaviors = range(0 if spec.arenas is None else -1, len(spec.behaviors))
    places = [(behavior, phase) for phase in (EARLY, LATE) for behavior in behaviors]
    info_by_block: list[list[InfoKind]] = [[] for _ in places]
    for kind in info:
        info_by_block[kind.block].append(kind)
    return [RowsBlock(spec, *place, own) for place, own in zip(places, info_by_block, strict=True)]


class BoundRows:
    """Memory for a row of every slot, laid out as a block's values are, with arrays bound to it once."""

    def __init__(self, block: RowsBlock, count: int) -> None:
        # Unlike a bytearray, this takes no memory until it is written.
        self.bytes = np.zeros(count * block.values.row_bytes, UINT8).data
        arrays = block.values.bind(self.bytes, count)
        self.rewards = arrays[0]
        self.columns = arrays[block.leaves]
        self.masks = arrays[block.masks]
        self.floats = [column for column in self.columns if column.dtype.kind == "f" and column.size]
        self.flags = [array for array in arrays if array.dtype == BOOL]

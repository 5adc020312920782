"""Steps to and from planned frames, which hold a byte of orders for each slot and then the actions."""

import struct
from dataclasses import replace
from typing import Any

import numpy as np

from bridge.errors import ProtocolError
from bridge.protocol.codec.blocks import Block, Column, bit_test, flagged, leaf_columns, table_sizes, wrong_size
from bridge.protocol.codec.frames import Frame
from bridge.protocol.codec.row_blocks import LATE_COMPLETION, STATUSES
from bridge.protocol.commands import NO_SEED, Actions, Chosen, Step, Targets
from bridge.protocol.spec import BehaviorSpec, SimulatorSpec
from bridge.protocol.tensors import FLOAT32, FLOAT64, UINT8, Array, Bytes

# The bits of an order.
ACT = 1
RESET_ORDER = 2
TRUNCATE = 4
SEEDED = 8

# Tables for `bytes.translate`, from orders to flags.
ACTS = bit_test(ACT)
RESETS = bit_test(RESET_ORDER)
TRUNCATES = bit_test(TRUNCATE)
_IS_SEEDED = bit_test(SEEDED)
RESET_UNLESS_LIVE = bytes.maketrans(bytes([True, False]), bytes([0, RESET_ORDER]))
"""From whether each arena is live to its order in a step that autoresets."""
NEXT_ORDER = bytes(RESET_ORDER if status & LATE_COMPLETION else ACT for status in STATUSES)
"""From the status of an agent that has a late row to its order in a step that autoresets."""
WITH_SEEDS = bytes.maketrans(bytes([RESET_ORDER]), bytes([RESET_ORDER | SEEDED]))
"""From orders to those that give every reset a seed."""

# The step's number, whether it restarts, and the size of its floats.
STEP_HEADER = struct.Struct("<QBB")
OWN_DTYPES = 0
_FLOATS = {4: FLOAT32, 8: FLOAT64}
_INT64 = np.dtype(np.int64)
SEEDS = Block([Column((0, ""), _INT64, ())])


def action_blocks(spec: SimulatorSpec) -> dict[int, list[Block]]:
    """For each size of floats that a step can have, the block of each behavior's actions."""
    sizes = (OWN_DTYPES, *_FLOATS)
    return {size: [_action_block(behavior, size) for behavior in spec.behaviors] for size in sizes}


def _action_block(behavior: BehaviorSpec, float_size: int) -> Block:
    columns = leaf_columns(0, behavior.actions.leaves)
    if float_size != OWN_DTYPES:
        columns = [replace(one, dtype=_FLOATS[float_size]) if one.dtype.kind == "f" else one for one in columns]
    return Block(columns)


class PlannedStepEncoder:
    """Encodes the steps for one simulator. The ids of their actions must be in ascending order."""

    def __init__(self, spec: SimulatorSpec) -> None:
        self._sizes = table_sizes(spec)
        self._first_behavior = len(self._sizes) - len(spec.behaviors)
        self._blocks = action_blocks(spec)
        self._no_orders = [bytes(size) for size in self._sizes]
        self._everyone_acts = [bytes([ACT]) * size for size in self._sizes]
        self._size_of_orders = STEP_HEADER.size + sum(self._sizes)

    def encode(self, number: int, step: Step) -> Frame | None:
        """The step's frame, or None if only an ordinary one can say what it does."""
        float_size = self._float_size(step)
        if float_size is None or step.demonstration:
            return None
        orders: list[Any] = self._no_orders.copy()
        for actions in step.actions:
            table = self._first_behavior + actions.behavior
            if len(actions.columns[0]) == self._sizes[table]:
                orders[table] = self._everyone_acts[table]
            else:
                orders[table] = np.zeros(self._sizes[table], UINT8)
                orders[table][slice(len(actions.columns[0])) if actions.ids is None else actions.ids] = ACT
        seeds: dict[int, Array] = {}
        if step.reset is not None and not self._add_resets(step.reset, orders, seeds):
            return None
        if step.truncate is not None:
            for table, chosen in self._by_table(step.truncate):
                self._writable(orders, table)[chosen.ids] |= TRUNCATE
        parts = [STEP_HEADER.pack(number, step.restart, float_size), *orders]
        size = self._size_of_orders
        for table in sorted(seeds) if seeds else ():
            parts.append(seeds[table])
            size += seeds[table].nbytes
        blocks = self._blocks[float_size]
        for actions in step.actions:
            size += blocks[actions.behavior].write(actions.columns, parts)
        return b"", parts, size

    def _float_size(self, step: Step) -> int | None:
        """None if the step mixes sizes of floats, or does not have its behaviors in order."""
        for float_size, blocks in self._blocks.items():
            previous = -1
            for actions in step.actions:
                if actions.behavior <= previous or not blocks[actions.behavior].fits(actions.columns):
                    break
                previous = actions.behavior
            else:
                return float_size
        return None

    def _add_resets(self, targets: Targets, orders: list[Any], seeds: dict[int, Array]) -> bool:
        """Returns False if the resets are not in ascending order, the only one that a planned step has."""
        previous = -1
        for table, chosen in self._by_table(targets):
            ids = chosen.ids.tolist()
            if table < previous or ids != sorted(ids):
                return False
            previous = table
            if chosen.seeds is None:
                self._writable(orders, table)[chosen.ids] = RESET_ORDER
            else:
                self._writable(orders, table)[chosen.ids] = RESET_ORDER | SEEDED
                seeds[table] = chosen.seeds.astype(_INT64)
        return True

    def _by_table(self, targets: Targets) -> list[tuple[int, Chosen]]:
        found = [] if targets.arenas is None else [(0, targets.arenas)]
        for behavior, chosen in targets.agents.items():
            found.append((self._first_behavior + behavior, chosen))
        return found

    @staticmethod
    def _writable(orders: list[Any], table: int) -> Array:
        if type(orders[table]) is bytes:
            orders[table] = np.frombuffer(orders[table], UINT8).copy()
        writable: Array = orders[table]
        return writable


class PlannedStepDecoder:
    """Decodes the planned steps that one simulator receives."""

    def __init__(self, spec: SimulatorSpec) -> None:
        sizes = table_sizes(spec)
        self._header = struct.Struct(STEP_HEADER.format + "".join(f"{size}s" for size in sizes))
        self._first_behavior = len(sizes) - len(spec.behaviors)
        self._blocks = action_blocks(spec)
        # No arena acts, and every agent does.
        self._usual_orders = [
            bytes([ACT if table >= self._first_behavior else 0]) * size for table, size in enumerate(sizes)
        ]

    def decode(self, attachment: Bytes) -> tuple[int, Step]:
        """The step's number, and the step."""
        if len(attachment) < self._header.size:
            raise wrong_size(attachment, f"at least {self._header.size:,}")
        number, restart, float_size, *orders = self._header.unpack_from(attachment)
        if float_size not in self._blocks:
            raise ProtocolError(f"a planned step has floats of {float_size} bytes")
        step = Step([], None, None, restart != 0, False)
        offset = self._header.size
        is_usual = orders == self._usual_orders
        if not is_usual:
            offset = self._read_targets(orders, attachment, step)
        for behavior, block in enumerate(self._blocks[float_size]):
            acting = orders[self._first_behavior + behavior]
            ids = None
            count = len(acting)
            if not is_usual:
                acting = acting.translate(ACTS)
                if 0 in acting:
                    ids = flagged(acting)
                    count = len(ids)
            if count:
                step.actions.append(Actions(behavior, ids, block.read(attachment, offset, count)))
                offset += count * block.row_bytes
        if offset != len(attachment):
            raise wrong_size(attachment, f"{offset:,}")
        return number, step

    def _read_targets(self, orders: list[bytes], attachment: Bytes, step: Step) -> int:
        """Give the step its resets and truncations. Returns the offset at which the seeds end."""
        offset = self._header.size
        for table, own in enumerate(orders):
            resets = own.translate(RESETS)
            if 1 in resets:
                chosen = Chosen(flagged(resets))
                is_seeded = own.translate(_IS_SEEDED)
                if 1 in is_seeded:
                    seeded = flagged(is_seeded)
                    seeds = np.full(len(own), NO_SEED, _INT64)
                    (seeds[seeded],) = SEEDS.read(attachment, offset, len(seeded))
                    chosen.seeds = seeds[chosen.ids]
                    offset += len(seeded) * SEEDS.row_bytes
                step.reset = self._including(step.reset, table, chosen)
            truncations = own.translate(TRUNCATES)
            if 1 in truncations:
                step.truncate = self._including(step.truncate, table, Chosen(flagged(truncations)))
        return offset

    def _including(self, targets: Targets | None, table: int, chosen: Chosen) -> Targets:
        if targets is None:
            targets = Targets({}, None)
        if table < self._first_behavior:
            targets.arenas = chosen
        else:
            targets.agents[table - self._first_behavior] = chosen
        return targets

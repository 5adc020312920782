"""The planned path through a simulator: from a planned step's bytes, through the callbacks, to a planned tick's.

It works on the executor's own tables, and keeps them as the general path would. So after any callback that does
something unusual, such as adding an agent, the general path can finish the tick.
"""

import struct
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from bridge.client.describe import supplies
from bridge.client.executor import CommandExecutor
from bridge.client.planned_rows import PlannedRows, RowGatherer
from bridge.client.simulator import Simulator
from bridge.client.stream import Stream
from bridge.protocol.codec.blocks import flagged, uses_planned_frames
from bridge.protocol.codec.planned_steps import (
    ACT,
    ACTS,
    NEXT_ORDER,
    RESET_ORDER,
    RESETS,
    SEEDED,
    SEEDS,
    STEP_HEADER,
    TRUNCATE,
    TRUNCATES,
    WITH_SEEDS,
    action_blocks,
)
from bridge.protocol.codec.planned_ticks import PlannedTickEncoder
from bridge.protocol.codec.row_blocks import EARLY, IS_RESET, RESET, RESTARTS, TICK_HEADER
from bridge.protocol.commands import Chosen, Command, Targets
from bridge.protocol.events import AgentsReset, Batch, Completion, Tick, combine
from bridge.protocol.tensors import UINT8, Array, Bytes, all_true, any_ending, but_not

_LONE_ORDERS = bytes([ACT, RESET_ORDER, RESET_ORDER | SEEDED, ACT | TRUNCATE])
RESTART_STATUS = bytes.maketrans(bytes(Completion)[1:], RESTARTS)
"""From each slot's completion to its status, in a tick that restarts what has ended."""

EarlierRows: TypeAlias = Sequence[PlannedRows]
"""The blocks of a tick before its last."""


class PlannedExecutor(CommandExecutor):
    """An executor that can also answer a step in which every live agent of its one behavior acts."""

    # With no arenas, a tick has two blocks: final rows, and a row for every slot.
    _last_block = 1

    def __init__(self, simulator: Simulator) -> None:
        super().__init__(simulator)
        spec = self.spec
        self._runner = self._runners[0]
        self._behavior = self._runner.behavior
        self._population = self._runner.population
        self._nest_actions = self._runner.spec.actions.nest
        capacity = self._runner.spec.capacity
        arena_count = 0 if spec.arenas is None else spec.arenas.count
        is_mixed = 0 < self._runner.seated < capacity
        is_regular = not (simulator.settling_steps or supplies(self._behavior, "deciding") or is_mixed)
        self.has_plan = len(spec.behaviors) == 1 and is_regular and uses_planned_frames(spec)
        """Whether `answer` may be used."""
        if self.has_plan:
            self._step_header = struct.Struct(f"{STEP_HEADER.format}{arena_count + capacity}s")
            self._tick_header = struct.Struct(f"{TICK_HEADER.format}{arena_count + capacity}s")
            self._action_blocks = {size: blocks[0] for size, blocks in action_blocks(spec).items()}
            self._encoder = PlannedTickEncoder(spec)
        # After a tick that took this path to its end: each live agent acts, and each ended one is reset.
        self._usual_orders: bytes | None = None
        self._all_running = bytes(capacity)
        self._own_tick = Tick()
        self._gatherer = RowGatherer(self._runner)

    def apply(self, command: Command) -> Tick:
        """See CommandExecutor.apply."""
        self._usual_orders = None
        return super().apply(command)

    def answer(self, attachment: Bytes, stream: Stream) -> bool:
        """Carry out a planned step and send its tick. Returns false, having done nothing, if it needs `apply`."""
        population = self._population
        episodes = population.episodes
        try:
            number, restart, float_size, orders = self._step_header.unpack_from(attachment)
            block = self._action_blocks[float_size]
        except (struct.error, KeyError):
            return False
        is_usual = orders == self._usual_orders
        offset = self._step_header.size
        if not is_usual:
            offset += orders.count(RESET_ORDER | SEEDED) * SEEDS.row_bytes
            is_usual = self._usual_orders is not None and orders == self._usual_orders.translate(WITH_SEEDS)
        if population.changes or not (is_usual or self._fits(orders)):
            return False
        ids = episodes.every_id if episodes.steady else episodes.asking.nonzero()[0]
        if offset + len(ids) * block.row_bytes != len(attachment):
            return False

        stream.command_number = number
        tick = self._own_tick
        tick.events = []
        tick.elapsed = 0.0
        if not is_usual:
            self._prepare(orders)
        episodes.answer()
        self._behavior.act_batch(ids, self._nest_actions(block.read(attachment, offset, len(ids))))
        self._advance(ids)
        self._finish_step(stream, orders, attachment, restart, is_usual)
        return True

    def _finish_step(self, stream: Stream, orders: bytes, attachment: Bytes, restart: bool, is_usual: bool) -> None:
        """Time has passed: reset or restart, and send the tick."""
        episodes = self._population.episodes
        reset = None if episodes.steady and is_usual else self._resets(orders, attachment)
        if self._tick.events or (restart and reset is not None):
            if reset is not None:
                self._reset(Targets({0: reset}), {})
            self._finish_generally(stream, restart=restart)
            return
        completions = self._population.completions
        if not is_usual and any_ending(episodes.imposed):
            completions = combine(completions, episodes.imposed)
        if reset is not None:
            self._reset_and_report(stream, reset, completions)
            return
        status = completions.tobytes()
        if restart and status != self._all_running:
            self._restart_and_report(stream, status.translate(RESTART_STATUS))
        else:
            self._report_agents(stream, completions, status, ())

    def _prepare(self, orders: bytes) -> None:
        """What a step needs first, unless it has the usual orders after a planned tick."""
        self._tick = self._own_tick
        self._population.fresh.fill(False)
        if ACT | TRUNCATE in orders:
            self._runner.truncate(flagged(orders.translate(TRUNCATES)))

    def _fits(self, orders: bytes) -> bool:
        """Whether the live agents act, some perhaps for the last time, and exactly the ended episodes are reset."""
        is_partly_seeded = RESET_ORDER in orders and RESET_ORDER | SEEDED in orders
        if is_partly_seeded or orders.translate(None, _LONE_ORDERS):
            return False
        return self._are_asked(orders) and all_true(self._population.episodes.present)

    def _are_asked(self, orders: bytes) -> bool:
        """Whether the agents that these orders give actions are the live ones, and all of those ask."""
        episodes = self._population.episodes
        live = episodes.live.tobytes()
        return (
            not self._is_demonstrating and True in live and orders.translate(ACTS) == live == episodes.asking.tobytes()
        )

    def _resets(self, orders: bytes, attachment: Bytes) -> Chosen | None:
        """The agents that the step resets. Either all of them have a seed, or none has."""
        if RESET_ORDER in orders:
            return Chosen(flagged(orders.translate(RESETS)))
        if RESET_ORDER | SEEDED not in orders:
            return None
        ids = flagged(orders.translate(RESETS))
        return Chosen(ids, *SEEDS.read(attachment, self._step_header.size, len(ids)))

    def _reset_and_report(self, stream: Stream, reset: Chosen, completions: Array) -> None:
        """The rest of a step that resets the episodes which ended in the tick before."""
        self._tick.events.append(AgentsReset(0, reset.ids))
        if not self._begin_again(reset.ids, reset.seed_list()):
            self._finish_generally(stream, restart=False)
            return
        # If `combine` made a copy, it still has the endings of the episodes before the reset.
        completions[reset.ids] = 0
        statuses = completions.copy()
        statuses[reset.ids] = RESET
        self._report_agents(stream, completions, statuses.tobytes(), ())

    def _restart_and_report(self, stream: Stream, status: bytes) -> None:
        """The rest of a step in which episodes end, and begin again at once."""
        population = self._population
        ended = flagged(status.translate(IS_RESET))
        finals = self._gatherer.gather(0, ended, copy=True)
        if population.changes:
            # A callback has added or removed agents, so some of the ended ones may have gone.
            self._runner.record(self._final_batch(finals, status), self._tick.events)
            is_waiting = but_not(population.episodes.present, population.episodes.live)
            self._reset(Targets({0: Chosen(ended[is_waiting[ended]])}), {})
            self._finish_generally(stream, restart=True)
            return
        if self._begin_again(ended, [None] * len(ended)):
            self._report_agents(stream, population.completions, status, [finals])
        else:
            self._add_to_events([finals], status)
            self._finish_generally(stream, restart=True)

    def _begin_again(self, ids: Array, seeds: list[int | None]) -> bool:
        """Reset agents that are there. Returns false if the general path must finish the tick."""
        population = self._population
        # Of `Population.begin`, callbacks can see only this. A row for every slot will set the episodes' flags.
        population.episodes.zero_lengths(ids)
        population.forget_outcomes(ids)
        self._behavior.reset_batch(ids, seeds, {})
        if not population.changes:
            return True
        population.episodes.begin(ids)
        population.fresh[ids] = True
        return False

    def _finish_generally(self, stream: Stream, *, restart: bool) -> None:
        self._usual_orders = None
        self._finish(restart=restart)
        stream.send(self._tick, is_sorted=True)

    def _report_agents(self, stream: Stream, completions: Array, status: bytes, earlier: EarlierRows) -> None:
        if not self._report_everyone(stream, completions, status, earlier):
            return
        # The tables catch up, and the tick's arrays are freed, while the server works.
        self._tick.events = []
        population = self._population
        orders = status.translate(NEXT_ORDER)
        if RESET_ORDER in orders:
            population.episodes.record_all(completions)
            if completions is not population.completions:
                population.completions[...] = completions
        else:
            population.episodes.record_all(None)
        # With nobody to act, a step needs the general path.
        self._usual_orders = orders if ACT in orders else None

    def _report_everyone(self, stream: Stream, completions: Array, status: bytes, earlier: EarlierRows) -> bool:
        """Send the tick, with a row for every slot last. Returns true if the tables have yet to note those rows."""
        population = self._population
        ids = population.episodes.every_id
        everyone = self._gatherer.gather(self._last_block, ids, copy=False)
        filled = (*earlier, everyone)
        kinds: tuple[Any, ...] = ()
        for rows in filled:
            kinds += rows.info_kinds
        plan = self._encoder.plans.get(kinds) or self._encoder.new_plan(kinds)
        if plan is None or population.changes:
            self._usual_orders = None
            self._add_to_events(earlier, status)
            self._runner.record(self._gatherer.as_batch(everyone, ids, completions.copy()), self._tick.events)
            stream.send(self._tick, is_sorted=True)
            return False
        message, blocks = plan
        parts: list[Any] = [self._tick_header.pack(stream.command_number, self._tick.elapsed, status)]
        size = self._tick_header.size
        for rows in filled:
            size += blocks[rows.block].all.write(rows.arrays, parts)
        stream.send_frame(message, parts, size)
        return True

    def _add_to_events(self, earlier: EarlierRows, status: bytes) -> None:
        """For a tick that leaves this path. Its events lack the final rows, and the reset that followed them."""
        for finals in earlier:
            self._tick.events += [
                self._final_batch(finals, status),
                AgentsReset(0, flagged(status.translate(IS_RESET))),
            ]

    def _final_batch(self, finals: PlannedRows, status: bytes) -> Batch:
        completions = np.frombuffer(status.translate(EARLY.completion, EARLY.without_row), UINT8).copy()
        return self._gatherer.as_batch(finals, flagged(status.translate(IS_RESET)), completions)

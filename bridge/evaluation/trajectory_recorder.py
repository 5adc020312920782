"""Gathers the transitions of each running episode into a trajectory for each life."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from bridge.evaluation.episode import Trajectory
from bridge.evaluation.episode_slots import EpisodeSlots
from bridge.fleet.fleet import Fleet
from bridge.fleet.update import Snapshot, Update
from bridge.protocol.events import take_rows
from bridge.protocol.layout import Layout
from bridge.protocol.rows import AgentRows
from bridge.protocol.slot_rows import join_columns
from bridge.protocol.spec import BehaviorSpec
from bridge.protocol.tensors import Array
from bridge.rollout.seating import seating
from bridge.rollout.transition_builder import TransitionBuilder
from bridge.rollout.transitions import Decisions


@dataclass
class _Life:
    name: str
    behavior: BehaviorSpec
    observations: list[list[Array]] = field(default_factory=list)
    actions: list[list[Array]] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)

    def trajectory(self) -> Trajectory:
        observations = _stack(self.behavior.observations, self.observations)
        return Trajectory(observations, _stack(self.behavior.actions, self.actions), np.array(self.rewards))


class TrajectoryRecorder:
    """Show it every update and every decision."""

    def __init__(self, fleet: Fleet, slots: EpisodeSlots) -> None:
        self._fleet = fleet
        self._slots = slots
        names = [behavior.name for behavior in fleet.spec.behaviors]
        # An episode that an invalid value truncates is scored, so its last decision is kept too.
        self._builders = {name: TransitionBuilder(fleet, name, keep_lost=True) for name in names}
        # For each slot, its lives in the order of their first outcomes, and those that go on, by behavior and agent.
        self._lives: dict[int, list[_Life]] = {}
        self._living: dict[int, dict[tuple[str, int], _Life]] = {}

    def grow(self) -> None:
        """Take in the simulators that have joined."""
        self._seat_names = {name: seating(self._fleet, name).seat_names for name in self._builders}

    def recorded_rows(self, requests: Snapshot) -> Array:
        """The positions of the requests that are of running episodes."""
        return np.flatnonzero(self._slots.running[self._slots.slot_of[requests.behavior.name][requests.ids]])

    def decide(self, requests: Snapshot, actions: list[Array]) -> None:
        """Note the actions for the requests at `recorded_rows`."""
        self._builders[requests.behavior.name].decide(requests, requests.behavior.actions.nest(actions))

    def note(self, update: Update) -> None:
        """Add the decisions whose outcomes an update brings."""
        for builder in self._builders.values():
            builder.add(update)
            if not len(builder):
                continue
            transitions = builder.take()
            # What comes before the first action is counted with it.
            rewards = transitions.earlier_rewards + transitions.total_rewards
            for row, has_ended in enumerate(transitions.ended):
                life = self._add_decision(transitions, row)
                life.rewards.append(rewards[row])
                if has_ended:
                    self._end_life(builder.behavior, int(transitions.ids[row]), _row_of(transitions.next_columns, row))

    def note_endings(self, rows: AgentRows, final: Array) -> None:
        """Of these final rows, add the lives that never had a decision, and so give no transition."""
        assert rows.totals is not None
        for row in final[rows.totals.steps[final] == 0].tolist():
            self._end_life(rows.behavior, int(rows.ids[row]), _row_of(rows.columns, row))

    def _life(self, behavior: BehaviorSpec, agent: int) -> _Life:
        slot = int(self._slots.slot_of[behavior.name][agent])
        living = self._living.setdefault(slot, {})
        if (behavior.name, agent) not in living:
            life = _Life(self._slots.behavior or self._seat_names[behavior.name][agent], behavior)
            living[behavior.name, agent] = life
            self._lives.setdefault(slot, []).append(life)
        return living[behavior.name, agent]

    def _add_decision(self, decisions: Decisions, row: int) -> _Life:
        life = self._life(decisions.behavior, int(decisions.ids[row]))
        life.observations.append(_row_of(decisions.columns, row))
        life.actions.append(_row_of(decisions.action_columns, row))
        return life

    def _end_life(self, behavior: BehaviorSpec, agent: int, final_observation: list[Array]) -> None:
        self._life(behavior, agent).observations.append(final_observation)
        del self._living[int(self._slots.slot_of[behavior.name][agent])][behavior.name, agent]

    def cut_short(self, slot: int) -> None:
        """Before a slot's episode is stopped: add its decisions that are still open, with what they have earned."""
        for name, builder in self._builders.items():
            decisions = builder.open_decisions()
            returns = self._fleet.episodes(name).returns
            for row in np.flatnonzero(self._slots.slot_of[name][decisions.ids] == slot).tolist():
                life = self._add_decision(decisions, row)
                life.rewards.append(returns[decisions.ids[row]] - sum(life.rewards))

    def take(self, slot: int) -> dict[str, Trajectory]:
        """A slot's trajectories, which are then forgotten."""
        self._living.pop(slot, None)
        found = {}
        seen = Counter[str]()
        for life in self._lives.pop(slot, []):
            seen[life.name] += 1
            name = life.name if seen[life.name] == 1 else f"{life.name}#{seen[life.name]}"
            found[name] = life.trajectory()
        return found


def _row_of(columns: list[Array], row: int) -> list[Array]:
    return take_rows(columns, np.array([row]))


def _stack(layout: Layout, rows: list[list[Array]]) -> dict[str, Array]:
    columns = join_columns(rows) if rows else layout.zeros(0)
    return {leaf.key: column for leaf, column in zip(layout.leaves, columns, strict=True)}

"""The slots in which episodes are played, and the job in each.

An episode's slot is one of the fleet's arenas, or, if the scored agents are on their own, a slot of their behavior.
"""

from collections.abc import Sequence

import numpy as np

from bridge.evaluation.jobs import Job
from bridge.fleet.fleet import Fleet
from bridge.fleet.selection import Selection, count_from
from bridge.fleet.simulator_info import SimulatorInfo
from bridge.fleet.update import EpisodeStates, Snapshot
from bridge.protocol.tensors import Array
from bridge.rollout.seating import ALONE, seating
from bridge.rollout.sides import Side
from bridge.rollout.tables import grown

# Any large odd factors keep a seed, a place and a step apart. A generator scrambles its seed itself.
_SEED_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_PLACE_FACTOR = np.uint64(0xC2B2AE3D27D4EB4F)


class EpisodeSlots:
    """Says in which slot each agent plays, and which slots have a job.

    Bystanders, the agents that are in no slot, are given the number `count`. So each column has one more row than
    there are slots, which is never running.
    """

    def __init__(self, fleet: Fleet, scored: Side) -> None:
        self.behavior = None if scored.seats else scored.behavior
        """The behavior whose slots these are, or None if they are arenas."""
        self.jobs: dict[int, Job] = {}
        self.running = np.zeros(0, np.bool_)
        """True where a job's episode has not ended."""
        self.seeds = np.zeros(0, np.int64)
        self._fleet = fleet
        self.grow()

    def grow(self) -> None:
        """Take in the simulators that have joined."""
        fleet = self._fleet
        self.count = fleet.arena_count if self.behavior is None else fleet.capacity(self.behavior)
        self.running = grown(self.running, self.count + 1)
        self.seeds = grown(self.seeds, self.count + 1)
        names = [behavior.name for behavior in fleet.spec.behaviors]
        self.slot_of = {name: self._slots_of(name) for name in names}
        """For each behavior, the slot of each of its agents."""
        self._places = {name: self._places_of(name).astype(np.uint64) * _PLACE_FACTOR for name in names}
        self.has_bystanders = any((slots == self.count).any() for slots in self.slot_of.values())

    def _slots_of(self, behavior: str) -> Array:
        if self.behavior is None:
            arenas = self._fleet.arena_of(behavior)
            return np.where(arenas == ALONE, self.count, arenas)
        if behavior == self.behavior:
            return np.arange(self.count)
        return np.full(self._fleet.capacity(behavior), self.count)

    def _places_of(self, behavior: str) -> Array:
        """For each agent, a number that does not depend on where its episode is played: in an arena, its seat's."""
        if behavior == self.behavior:
            return np.zeros(self.count, np.int64)
        in_simulator = np.concatenate([np.arange(len(one.slots(behavior))) for one in self._fleet.simulators])
        places = in_simulator + ((self._fleet.spec.behavior_index(behavior) + 1) << 32)
        if self.behavior is not None:
            return places
        seats = seating(self._fleet, behavior).seats
        return np.where(seats == ALONE, places, seats)

    def begin(self, slots: Array, jobs: Sequence[Job]) -> None:
        """Put a job in each of these free slots."""
        self.jobs.update(zip(slots.tolist(), jobs, strict=True))
        self.running[slots] = True
        self.seeds[slots] = [job.key.seed for job in jobs]

    def replace(self, slots: Sequence[int], jobs: Sequence[Job]) -> list[Job]:
        """Put each job in its slot in turn, and return those that make way. The slots have their seeds already."""
        replaced = []
        for slot, job in zip(slots, jobs, strict=True):
            replaced.append(self.jobs[slot])
            self.jobs[slot] = job
        return replaced

    def vacate(self, slots: Array) -> list[Job]:
        """Take the jobs out of these slots."""
        self.running[slots] = False
        return list(map(self.jobs.pop, slots.tolist()))

    def asking(self, requests: Sequence[Snapshot]) -> Array:
        """For each slot, how many agents of its job's episode ask."""
        counts: Array | int = 0
        for some in requests:
            counts = counts + np.bincount(self.slot_of[some.behavior.name][some.ids], minlength=self.count + 1)
        return counts * self.running

    def row_seeds(self, requests: Snapshot) -> Array:
        """A seed for each request, from its episode's seed, its place and its step."""
        name = requests.behavior.name
        episode_seeds = self.seeds[self.slot_of[name][requests.ids]].astype(np.uint64) * _SEED_FACTOR
        return np.asarray(episode_seeds + self._places[name][requests.ids] + requests.steps.astype(np.uint64))

    def of(self, simulator: SimulatorInfo) -> range:
        """A simulator's slots."""
        return simulator.arenas if self.behavior is None else simulator.slots(self.behavior)

    def states(self, simulator: int | None = None) -> EpisodeStates:
        """Where the fleet says that the episode in each slot stands, in one simulator or in all."""
        if self.behavior is None:
            return self._fleet.arena_episodes(simulator)
        return self._fleet.episodes(self.behavior, simulator)

    def select(self, slots: Array, seeds: Array | None = None) -> Selection:
        """These slots, as the fleet takes them."""
        if self.behavior is None:
            return Selection(arenas=slots, arena_seeds=seeds)
        return Selection({self.behavior: slots}, seeds={} if seeds is None else {self.behavior: seeds})

    def select_with_bystanders(self, simulator: SimulatorInfo, slots: Array, seeds: Array) -> Selection:
        """These slots of a simulator, and all its bystanders, whose seeds count up from the first."""
        selection = self.select(slots, seeds)
        if not self.has_bystanders:
            return selection
        agents = dict(selection.agents)
        agent_seeds = dict(selection.seeds)
        for name, slot_of in self.slot_of.items():
            ids = [agent for agent in simulator.slots(name) if slot_of[agent] == self.count]
            if ids:
                agents[name] = ids
                agent_seeds[name] = count_from(seeds[0], len(ids))
        return Selection(agents, selection.arenas, agent_seeds, selection.arena_seeds)

    def ended_bystanders(self, simulators: Sequence[int] | None) -> Selection:
        """The agents and arenas outside the slots that wait for a reset."""
        ended = self._fleet.ended(simulators)
        agents = {name: ids for name, ids in ended.agents.items() if name != self.behavior}
        return Selection(agents, () if self.behavior is None else ended.arenas)

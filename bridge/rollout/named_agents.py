"""Turns the rows of one arena into named agents, under either rule for deaths."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bridge.fleet.fleet import Fleet
from bridge.fleet.update import EpisodeStates, Update
from bridge.protocol.events import Completion
from bridge.protocol.rows import AgentRows, ArenaRows, EndReason
from bridge.protocol.tensors import Array
from bridge.rollout.places import Place

ARENA = 0
"""The id of the arena that is played."""
LIFE_MARK = "#"
"""Between a seat's name and the number of a later life, as in "red_0#2"."""
TERMINAL = (Completion.TERMINATED, Completion.TERMINATED_AT_LIMIT)


@dataclass(slots=True, eq=False)
class Life:
    """A named agent, and what has come for it that the learner has not had."""

    name: str
    place: Place
    alive: bool = False
    asking: bool = False
    ending: int = Completion.RUNNING
    rows: AgentRows | None = None
    """Its latest row is `row` of these."""
    row: int = 0
    reward: float = 0.0
    info: dict[str, Any] = field(default_factory=dict)
    end_reason: str | None = None

    @property
    def masks(self) -> list[Array]:
        """One for each maskable leaf. The dead may only take the first choice."""
        if self.alive and self.rows is not None and self.rows.mask_columns:
            return [column[self.row] for column in self.rows.mask_columns]
        masks = [np.full(leaf.mask_size, self.alive) for leaf in self.place.behavior.actions.maskable]
        for mask, leaf in zip(masks, self.place.behavior.actions.maskable, strict=True):
            mask[leaf.mask_offsets] = True
        return masks

    @property
    def observation(self) -> Any:
        """A new copy; zeros for the dead, and before the first row."""
        layout = self.place.behavior.observations
        if self.alive and self.rows is not None:
            return layout.row(self.rows.columns, self.row)
        return layout.row(layout.zeros(1), 0)


class NamedAgents:
    """The learner's agents in one episode of the first arena.

    Args:
        places: The learner's seats.
        fleet: It has one simulator.
        keep_dead: Every seat is one agent for the whole episode. Otherwise each life is an agent of its own.
    """

    def __init__(self, places: Sequence[Place], fleet: Fleet, *, keep_dead: bool) -> None:
        self.named = {place.seat.name: Life(place.seat.name, place) for place in places} if keep_dead else {}
        """Those whose endings the learner has not had."""
        self.ending: int = Completion.RUNNING
        """The arena's completion."""
        self.end_reason: str | None = None
        """Why the bridge ended the arena's episode, if it did."""
        self.state: list[Array] | None = None
        self.info: dict[str, Any] = {}
        """The arena's info, since this was last cleared."""
        self.earned = 0.0
        """The agents' own rewards and, once each, their teams', since this was last cleared."""
        self._fleet = fleet
        self._keep_dead = keep_dead
        self._places = {(place.behavior.name, place.slot): place for place in places}
        self._behaviors = {place.behavior.name for place in places}
        self._teams = {place.seat.team for place in places}
        self._seat_names = {place.seat.name for place in places}
        # The life in each seat whose episode is under way.
        self._seated: dict[Place, Life] = {}
        self._births: Counter[Place] = Counter()
        self._just_ended: list[Life] = []
        # As the fleet had them after the latest update.
        self._episodes: dict[str, EpisodeStates] = {}

    @property
    def is_anyone_asking(self) -> bool:
        """Whether the learner must decide."""
        return any(life.asking for life in self.named.values())

    def take(self, update: Update, *, was_lost: bool) -> None:
        """Apply an update. Rows of a next episode, which the simulator or its replacement began, are left out."""
        self._episodes = {behavior: self._fleet.episodes(behavior) for behavior in self._behaviors}
        known = len(self.named)
        has_begun_again = self._take_rows(update, was_lost=was_lost)
        if was_lost:
            self.ending = Completion.TRUNCATED
            # An arena that had sent no row has no final one to give the reason.
            self.end_reason = EndReason.SIMULATOR_LOST.value
        if not self.ending:
            self._take_attendance()
        self._settle_endings(is_superseded=was_lost or has_begun_again)
        self._put_in_roster_order(known)

    def cut_short(self) -> None:
        """End the episode here, if agents that have just joined would keep it going."""
        if not self.ending:
            self.ending = Completion.TRUNCATED
            self._settle_endings(is_superseded=False)

    # Rows

    def _take_rows(self, update: Update, *, was_lost: bool) -> bool:
        """Returns whether the arena has begun its next episode."""
        for rows in update.events:
            if isinstance(rows, AgentRows):
                self._take_agents(rows, only_final=was_lost or bool(self.ending))
                continue
            found = np.flatnonzero(rows.ids == ARENA)
            if not len(found):
                continue
            row = int(found[0])
            if self.ending or (was_lost and not rows.ended[row]):
                return True
            self._take_arena(rows, row)
        return False

    def _take_arena(self, rows: ArenaRows, row: int) -> None:
        self.ending = int(rows.completions[row])
        self.end_reason = rows.end_reason(row)
        self.state = [column[row : row + 1] for column in rows.columns]
        self.info.update(rows.own_info(row))
        rewards = dict(zip(rows.arenas.teams, rows.team_rewards[row].tolist(), strict=True))
        self.earned += sum(reward for team, reward in rewards.items() if team in self._teams)
        if self._keep_dead:
            # From here and not from the agents' rows, so the living and the dead each get it once.
            for life in self.named.values():
                life.reward += rewards[life.place.seat.team]

    def _take_agents(self, rows: AgentRows, *, only_final: bool) -> None:
        own_rewards = rows.rewards.tolist()
        rewards = own_rewards if self._keep_dead else rows.total_rewards.tolist()
        endings = rows.completions.tolist()
        for row, slot in enumerate(rows.ids.tolist()):
            place = self._places.get((rows.behavior.name, slot))
            if place is None or (only_final and not endings[row]):
                continue
            life = self._life_in(place)
            life.rows = rows
            life.row = row
            life.reward += rewards[row]
            life.info.update(rows.own_info(row))
            life.end_reason = rows.end_reason(row) or life.end_reason
            self.earned += own_rewards[row]
            if endings[row]:
                self._end(life, endings[row])

    def _take_attendance(self) -> None:
        """Rows do not tell all: an agent can come, and even go, before its first."""
        for (behavior, slot), place in self._places.items():
            episodes = self._episodes[behavior]
            if episodes.live[slot]:
                self._life_in(place).asking = bool(episodes.asking[slot])
            elif place in self._seated:
                life = self._seated[place]
                life.end_reason = EndReason.REMOVED.value
                self._end(life, Completion.TRUNCATED)

    # Births and endings

    def _life_in(self, place: Place) -> Life:
        """The life in a seat, which begins now if the seat was empty."""
        if place in self._seated:
            return self._seated[place]
        name = place.seat.name if self._keep_dead else self._new_name(place)
        life = self.named.setdefault(name, Life(name, place))
        life.alive = True
        life.ending = Completion.RUNNING
        life.rows = None
        self._seated[place] = life
        return life

    def _new_name(self, place: Place) -> str:
        self._births[place] += 1
        if self._births[place] == 1:
            return place.seat.name
        name = f"{place.seat.name}{LIFE_MARK}{self._births[place]}"
        # Another seat may really be called "red_0#2".
        return self._new_name(place) if name in self._seat_names else name

    def _end(self, life: Life, ending: int) -> None:
        life.ending = ending
        life.asking = False
        del self._seated[life.place]
        self._just_ended.append(life)

    def _settle_endings(self, *, is_superseded: bool) -> None:
        """`is_superseded` says that the fleet's slots already hold the agents of another episode."""
        # With no arena, the episode ends with its last agent.
        if self._fleet.spec.arenas is None and self._just_ended and not (self._seated or self.ending):
            is_terminal = all(life.ending in TERMINAL for life in self._just_ended)
            self.ending = Completion.TERMINATED if is_terminal else Completion.TRUNCATED
        if self.ending:
            for life in list(self._seated.values()):
                self._end(life, self.ending)
        if self._keep_dead:
            self._keep_the_dead(is_superseded=is_superseded)
        self._just_ended.clear()

    def _keep_the_dead(self, *, is_superseded: bool) -> None:
        """Turn each agent's own ending into a death, and give everyone the arena's."""
        for life in self._just_ended:
            # One that was born again in this update has no ending any more.
            if life.ending:
                life.alive = bool(self.ending) and self._survived(life, is_superseded=is_superseded)
        for life in self.named.values():
            life.ending = self.ending

    def _survived(self, life: Life, *, is_superseded: bool) -> bool:
        """Whether an agent that ended together with its arena ended only for that reason."""
        is_there = is_superseded or bool(self._episodes[life.place.behavior.name].present[life.place.slot])
        has_fallen = life.ending in TERMINAL and self.ending not in TERMINAL
        return is_there and not has_fallen

    def _put_in_roster_order(self, known: int) -> None:
        """Sort the agents that came after the first `known`, whose rows came behavior by behavior."""
        if len(self.named) <= known + 1:
            return
        newcomers = list(self.named.values())[known:]
        order = {place: position for position, place in enumerate(self._places.values())}
        for life in sorted(newcomers, key=lambda life: order[life.place]):
            self.named[life.name] = self.named.pop(life.name)

"""Turns the rows of one arena into named agents, under either rule for deaths."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bridge.fleet.update import Update
from bridge.protocol.events import Completion
from bridge.protocol.info import info_of_row
from bridge.protocol.ledger.ledger import Ledger
from bridge.protocol.rows import AgentRows, ArenaRows, EndReason
from bridge.protocol.tensors import Array
from bridge.rollout.lineup import Place

LIFE_MARK = "#"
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
    """The learner's agents in one episode of the first arena."""

    def __init__(self, places: Sequence[Place], ledger: Ledger, *, keep_dead: bool) -> None:
        self.named = {place.seat.name: Life(place.seat.name, place) for place in places} if keep_dead else {}
        self.ending: int = Completion.RUNNING
        """The arena's completion."""
        self.state: list[Array] | None = None
        self.info: dict[str, Any] = {}
        """The arena's info, since this was last cleared."""
        self.earned = 0.0
        """The agents' own rewards and, once each, their teams', since this was last cleared."""
        self._places = {(place.behavior.name, place.slot): place for place in places}
        self._ledger, self._keep_dead = ledger, keep_dead
        self._episodes = {table.spec.name: table.episodes for table in ledger.agents}
        self._teams = {place.seat.team for place in places}
        self._seat_names = {place.seat.name for place in places}
        self._seated: dict[Place, Life] = {}
        self._births: Counter[Place] = Counter()
        self._just_ended: list[Life] = []

    def take(self, update: Update, *, was_lost: bool) -> None:
        """Apply an update. Rows of a next episode, which the simulator or its replacement began, are left out."""
        newcomers, is_superseded = len(self.named), was_lost
        for rows in update.events:
            if isinstance(rows, AgentRows):
                self._take_agents(rows, only_final=was_lost or bool(self.ending))
            elif len(found := (rows.ids == 0).nonzero()[0]):
                if self.ending or (was_lost and not rows.ended[found[0]]):
                    is_superseded = True
                    break
                self._take_arena(rows, int(found[0]))
        if was_lost:
            self.ending, self.info["end_reason"] = Completion.TRUNCATED, EndReason.SIMULATOR_LOST.value
        if not self.ending:
            self._take_attendance()
        self._settle_endings(is_superseded)
        self._put_in_roster_order(newcomers)

    def cut_short(self) -> None:
        """End the episode here, if agents that have just joined would keep it going."""
        if not self.ending:
            self.ending = Completion.TRUNCATED
            self._settle_endings(is_superseded=False)

    def _take_arena(self, rows: ArenaRows, row: int) -> None:
        self.ending, self.state = int(rows.completions[row]), [column[row : row + 1] for column in rows.columns]
        self.info.update(info_of_row(rows.info_columns, row))
        rewards = dict(zip(rows.arenas.teams, rows.team_rewards[row].tolist(), strict=True))
        self.earned += sum(reward for team, reward in rewards.items() if team in self._teams)
        if self._keep_dead:
            # From here and not from the agents' rows, so the living and the dead each get it once.
            for life in self.named.values():
                life.reward += rewards[life.place.seat.team]

    def _take_agents(self, rows: AgentRows, *, only_final: bool) -> None:
        own, endings = rows.rewards.tolist(), rows.completions.tolist()
        rewards = own if self._keep_dead else rows.total_rewards.tolist()
        for row, slot in enumerate(rows.ids.tolist()):
            place = self._places.get((rows.behavior.name, slot))
            if place is None or (only_final and not endings[row]):
                continue
            life = self._seated.get(place) or self._begin(place)
            life.rows, life.row = rows, row
            life.reward += rewards[row]
            life.info.update(info_of_row(rows.info_columns, row))
            self.earned += own[row]
            if endings[row]:
                self._end(life, endings[row])

    def _take_attendance(self) -> None:
        """An agent can come, and even go, before its first row."""
        for (behavior, slot), place in self._places.items():
            episodes, life = self._episodes[behavior], self._seated.get(place)
            if episodes.live[slot]:
                (life or self._begin(place)).asking = bool(episodes.asking[slot])
            elif life is not None:
                life.info["end_reason"] = EndReason.REMOVED.value
                self._end(life, Completion.TRUNCATED)

    def _begin(self, place: Place) -> Life:
        name = place.seat.name if self._keep_dead else self._new_name(place)
        life = self._seated[place] = self.named.setdefault(name, Life(name, place))
        life.alive, life.ending, life.rows = True, Completion.RUNNING, None
        return life

    def _new_name(self, place: Place) -> str:
        self._births[place] += 1
        if self._births[place] == 1:
            return place.seat.name
        name = f"{place.seat.name}{LIFE_MARK}{self._births[place]}"
        return self._new_name(place) if name in self._seat_names else name

    def _end(self, life: Life, ending: int) -> None:
        life.ending, life.asking = ending, False
        del self._seated[life.place]
        self._just_ended.append(life)

    def _settle_endings(self, is_superseded: bool) -> None:
        if self._ledger.arenas is None and self._just_ended and not (self._seated or self.ending):
            is_terminal = all(life.ending in TERMINAL for life in self._just_ended)
            self.ending = Completion.TERMINATED if is_terminal else Completion.TRUNCATED
        for life in list(self._seated.values()) if self.ending else []:
            self._end(life, self.ending)
        if self._keep_dead:
            self._keep_the_dead(is_superseded)
        self._just_ended.clear()

    def _keep_the_dead(self, is_superseded: bool) -> None:
        for life in self._just_ended:
            if life.ending:
                is_there = is_superseded or self._episodes[life.place.behavior.name].present[life.place.slot]
                fell = life.ending in TERMINAL and self.ending not in TERMINAL
                life.alive = bool(self.ending and is_there and not fell)
        for life in self.named.values():
            life.ending = self.ending

    def _put_in_roster_order(self, start: int) -> None:
        if len(self.named) > start + 1:
            order = {place: index for index, place in enumerate(self._places.values())}
            for life in sorted(list(self.named.values())[start:], key=lambda life: order[life.place]):
                self.named[life.name] = self.named.pop(life.name)

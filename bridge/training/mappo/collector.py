"""Steps the simulators with the current actors, and gathers each behavior's transitions."""

from collections.abc import Callable, Mapping

import numpy as np

from bridge.fleet.fleet import Fleet
from bridge.fleet.update import Update
from bridge.protocol.tensors import Array
from bridge.rollout.quiet_ticks import QuietTicks
from bridge.rollout.router import PolicyRouter
from bridge.rollout.transition_builder import TransitionBuilder
from bridge.training.mappo.ppo import Ppo
from bridge.training.mappo.recent_episodes import RecentEpisodes
from bridge.training.mappo.self_play import SelfPlay
from bridge.training.mappo.teammates import Teammates

MAX_LATE_TICKS = 1000
"""For how long a team's rewards reach one who died. An arena that never ends would hold its dead for ever."""


class BehaviorCollector:
    """Acts for the slots of one behavior that have no other policy."""

    def __init__(self, fleet: Fleet, router: PolicyRouter, ppo: Ppo) -> None:
        self.ppo = ppo
        self._name = ppo.behavior.name
        self._fleet = fleet
        self._router = router
        self.builder = TransitionBuilder(
            fleet,
            self._name,
            credit_after_death=ppo.settings.credit_after_death,
            discount=ppo.settings.gamma,
            max_late_ticks=MAX_LATE_TICKS,
        )
        self.recent = RecentEpisodes(0)
        self._teammates = Teammates(fleet, self._name, ppo.critic.teammate_behaviors)
        self._memories = np.zeros((fleet.capacity(self._name), ppo.actor.memory_size), np.float32)

    def count_agents(self) -> int:
        """How many agents the learner is playing now."""
        return int(np.count_nonzero(self._fleet.episodes(self._name).live & ~self._router.has_policy(self._name)))

    def act(self) -> tuple[Array, object]:
        """The ids that ask, and a batch of actions for them."""
        requests = self._router.own_requests(self._name)
        if not len(requests):
            return requests.ids, None
        self._memories[requests.ids[requests.steps == 0]] = 0
        columns, extras = self.ppo.act(requests, self._memories[requests.ids])
        self._memories[requests.ids] = extras["next_memories"]
        extras["returns"] = self._fleet.episodes(self._name).returns[requests.ids]
        actions = requests.behavior.actions.nest(columns)
        self.builder.decide(requests, actions, extras | self._teammates.look(requests.ids))
        return requests.ids, actions


class Collector:
    """The loop between the fleet and the actors of all the behaviors that are trained."""

    def __init__(self, fleet: Fleet, router: PolicyRouter, ppos: Mapping[str, Ppo], self_play: SelfPlay | None) -> None:
        self.behaviors = {name: BehaviorCollector(fleet, router, ppo) for name, ppo in ppos.items()}
        self.decisions = 0
        """How many the learner has made."""
        self._fleet = fleet
        self._router = router
        self._self_play = self_play

    def reset(self, seed: int) -> None:
        """Begin new episodes everywhere, and forget the old ones."""
        self._router.seed(seed)
        self._note(self._fleet.reset(seed=seed))
        for behavior in self.behaviors.values():
            behavior.builder.take(release_dead=True)
            behavior.recent = RecentEpisodes(behavior.count_agents())

    def collect(self, count: int, on_step: Callable[[], None]) -> None:
        """Go on until the learner has made this many more decisions."""
        wanted = self.decisions + count
        # Whichever simulator answers first is stepped again at once, so a slow one does not hold up the rest.
        min_agents = 1 if len(self._fleet.simulators) > 1 else None
        quiet = None
        while self.decisions < wanted:
            own = {name: behavior.act() for name, behavior in self.behaviors.items()}
            self._fleet.send(self._router.actions(own))
            made = sum(len(ids) for ids, _ in own.values())
            self.decisions += made
            self._note(self._fleet.recv(min_agents))
            if made:
                quiet = None
            else:
                quiet = quiet or QuietTicks(self._fleet, resetting=False)
                quiet.count("an agent that is being trained")
            on_step()

    def _note(self, update: Update) -> None:
        self._router.note(update)
        for behavior in self.behaviors.values():
            behavior.builder.add(update)
        if self._self_play is not None:
            self._self_play.note(update)

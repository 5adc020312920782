"""PettingZoo's Agent Environment Cycle API."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from bridge.envs.zoo_base import ZooBase, stops_whole
from bridge.errors import InvalidActionError, UsageError
from bridge.extras import needs_extra
from bridge.rollout.arena_driver import Report

with needs_extra("pettingzoo", "bridge.AECEnv"):
    import pettingzoo


class AECEnv(ZooBase, pettingzoo.AECEnv):  # type: ignore[misc]
    """One arena, whose agents take turns. It has the arguments of `ParallelEnv`.

    The agents that ask for a decision are selected one by one, and the simulator steps when the last has acted.
    An agent whose episode has ended is selected once more, to see its last reward and step with None.
    """

    agent_selection: str
    # `rewards` is what each agent earned in the latest move, whoever made it.
    _pays_waiting = True

    @stops_whole
    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Begin an episode, and select the first agent."""
        reports = self._begin_episode(seed, options)
        self.agents = []
        self.rewards: dict[str, float] = {}
        self.terminations: dict[str, bool] = {}
        self.truncations: dict[str, bool] = {}
        self.infos: dict[str, dict[str, Any]] = {}
        self._cumulative_rewards: dict[str, float] = {}
        self._begin_round(reports, None)

    def observe(self, agent: str) -> Any:
        """What the agent saw at its latest turn, or zeros before its first."""
        return self._latest(agent).observation

    def last(self, observe: bool = True) -> Any:
        """The selected agent's observation, its reward since its last turn, its two flags and its info."""
        self._require_an_episode()
        return super().last(observe)

    @stops_whole
    def step(self, action: Any) -> None:
        """Act for the selected agent, and select the next."""
        self._require_an_episode()
        agent = self.agent_selection
        if self._reports[agent].ended:
            self._retire(agent, action)
            self._pass_turn()
        elif len(self._turns) > 1:
            # Others decide in the same tick, so the action waits for theirs.
            self._driver.check({agent: action})
            self._actions[agent] = deepcopy(action)
            self._cumulative_rewards[agent] = 0.0
            self._pass_turn()
        else:
            reports = self._note(self._driver.step({**self._actions, agent: action}))
            self._cumulative_rewards[agent] = 0.0
            self._begin_round(reports, agent)

    def _pass_turn(self) -> None:
        self.rewards = dict.fromkeys(self.agents, 0.0)
        del self._turns[0]
        if self._turns:
            self.agent_selection = self._turns[0]

    def _require_an_episode(self) -> None:
        self.fleet.require_whole()
        if not self.agents:
            raise UsageError("no episode is under way; call reset() first")

    def _retire(self, agent: str, action: Any) -> None:
        if action is not None:
            raise InvalidActionError(f"the episode of the agent {agent!r} has ended, so its only action is None")
        self.agents.remove(agent)
        for table in (self.terminations, self.truncations, self.infos, self._cumulative_rewards):
            del table[agent]

    def _begin_round(self, reports: Mapping[str, Report], last_mover: str | None) -> None:
        """Line up the turns that come before the simulator's next step."""
        self.agents = list(reports)
        for name, report in reports.items():
            self.rewards[name] = report.reward
            self.infos[name] = report.info
            self.terminations[name] = report.terminated
            self.truncations[name] = report.truncated
            self._cumulative_rewards[name] = self._cumulative_rewards.get(name, 0.0) + report.reward
        self._turns = [name for name, report in reports.items() if report.ended]
        if last_mover is not None and len(self._turns) == len(reports):
            # A PettingZoo game that ends passes the turn on once more. Its `_was_dead_step` then starts from the top.
            following = (self._turns.index(last_mover) + 1) % len(self._turns)
            self._turns.insert(0, self._turns.pop(following))
        self._turns += [name for name, report in reports.items() if not (report.ended or report.is_waiting)]
        self._actions: dict[str, Any] = {}
        self.agent_selection = self._turns[0]

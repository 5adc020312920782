"""PettingZoo environments whose agents spawn and die."""

import numpy as np
import pettingzoo
from gymnasium import spaces


class Pond(pettingzoo.ParallelEnv):
    """Frogs and herons come and go at random. Frogs' masks are in their info, and newcomers are paid at once."""

    metadata = {"name": "pond", "render_modes": ["ansi"]}  # noqa: RUF012
    state_space = spaces.Box(0, 1000, (2,), np.int64)

    def __init__(self, length=12, render_mode=None):
        self.length, self.render_mode = length, render_mode
        self.possible_agents = [f"{kind}_{number}" for number in range(8) for kind in ("frog", "heron")]
        self._spaces = {
            "frog": (spaces.Box(0, 1, (3,), np.float64), spaces.Discrete(4)),
            "heron": (spaces.Box(0, 1, (2,), np.float32), spaces.Box(-1, 1, (2,), np.float32)),
        }
        self._random = np.random.default_rng(0)

    def observation_space(self, agent):
        return self._spaces[agent.split("_")[0]][0]

    def action_space(self, agent):
        return self._spaces[agent.split("_")[0]][1]

    def reset(self, seed=None, options=None):
        if seed is not None:
            self._random = np.random.default_rng(seed)
        self._time, self._born = 0, (options or {}).get("start", 3)
        self.agents = self.possible_agents[: self._born]
        return self._look(self.agents)

    def step(self, actions):
        assert list(actions) == self.agents
        self._time += 1
        is_late = self._time >= self.length
        terminations = {agent: bool(self._random.random() < 0.15) for agent in self.agents}
        truncations = {agent: is_late or bool(self._random.random() < 0.05) for agent in self.agents}
        rewards = {agent: float(np.sum(action)) + self._random.random() for agent, action in actions.items()}
        if not is_late and self._born < len(self.possible_agents) and self._random.random() < 0.6:
            newcomer, self._born = self.possible_agents[self._born], self._born + 1
            rewards[newcomer], terminations[newcomer], truncations[newcomer] = 0.25, False, False
        self.agents = [agent for agent in rewards if not (terminations[agent] or truncations[agent])]
        observations, infos = self._look(list(rewards))
        return observations, rewards, terminations, truncations, infos

    def _look(self, agents):
        observations, infos = {}, {}
        for agent in agents:
            space = self.observation_space(agent)
            observations[agent] = self._random.random(space.shape).astype(space.dtype)
            infos[agent] = {"time": self._time}
            if agent.startswith("frog"):
                infos[agent]["action_mask"] = (np.arange(4) != self._random.integers(4)).astype(np.int8)
        return observations, infos

    def state(self):
        return np.array([self._time, len(self.agents)], np.int64)

    def render(self):
        return " ".join(self.agents)


class Knockout(pettingzoo.AECEnv):
    """Players take turns. Each move pays everyone; action 1 knocks out the next player, and 2 brings in a new one."""

    metadata = {"name": "knockout"}  # noqa: RUF012

    def __init__(self):
        self.possible_agents = [f"player_{number}" for number in range(6)]
        self._spaces = spaces.Box(0, 1000, (2,), np.int64), spaces.Discrete(3)

    def observation_space(self, agent):
        return self._spaces[0]

    def action_space(self, agent):
        return self._spaces[1]

    def observe(self, agent):
        return np.array([self.possible_agents.index(agent), self._moves], np.int64)

    def reset(self, seed=None, options=None):
        self.agents, self._moves, self._joined = [], 0, 0
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations, self.infos = {}, {}, {}, {}, {}
        for _ in range(3):
            self._join()
        self.agent_selection, self._skip_agent_selection = self.agents[0], None

    def _join(self):
        agent, self._joined = self.possible_agents[self._joined], self._joined + 1
        self.agents.append(agent)
        self.rewards[agent] = self._cumulative_rewards[agent] = 0.0
        self.terminations[agent], self.truncations[agent], self.infos[agent] = False, False, {}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            self._was_dead_step(action)
            return
        self._moves += 1
        self._cumulative_rewards[mover] = 0.0
        if action == 2 and self._joined < len(self.possible_agents):
            self._join()
        self.rewards = {agent: self._moves + place / 8 for place, agent in enumerate(self.agents)}
        after = self.agents.index(mover) + 1
        waiting = self.agents[after:] + self.agents[:after]
        if action == 1:
            loser = waiting.pop(0)
            self.terminations[loser], self.rewards[loser] = True, -50.0
        self.agent_selection = waiting[0] if waiting else mover
        self._accumulate_rewards()
        self._deads_step_first()


class Table(Knockout):
    """Five players. Action 1 knocks out both neighbors of the mover, and 2 ends the game."""

    def reset(self, seed=None, options=None):
        super().reset(seed, options)
        self._join()
        self._join()

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            self._was_dead_step(action)
            return
        place = self.agents.index(mover)
        others = self.agents[place + 1 :] + self.agents[:place]
        self.agent_selection = others[0]
        if action == 2:
            self.terminations = dict.fromkeys(self.agents, True)
        elif action == 1 and len(others) > 2:
            self.terminations[others[0]] = self.terminations[others[-1]] = True
            self.agent_selection = others[1]
            self._deads_step_first()

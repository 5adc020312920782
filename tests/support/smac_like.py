"""An object that behaves as SMAC's StarCraft2Env does, and a loop written for one."""

import numpy as np


class Duel:
    """Three units chip at an enemy that kills them at random. Action 0 is for the dead only, and 2 attacks."""

    def __init__(self, seed=0, continuing_episode=True):
        self.n_agents, self.episode_limit, self.continuing_episode = 3, 6, continuing_episode
        self.battles_won = self.battles_game = self.timeouts = 0
        self.seed(seed)

    def seed(self, seed):
        self._random = np.random.default_rng(seed)

    def get_env_info(self):
        return {"state_shape": 5, "obs_shape": 2, "n_actions": 3, "n_agents": 3, "episode_limit": 6}

    def reset(self):
        self._alive, self._enemy, self._time = np.ones(3, bool), 6, 0
        return self.get_obs(), self.get_state()

    def step(self, actions):
        assert all(self.get_avail_actions()[agent][action] for agent, action in enumerate(actions))
        damage = sum(action == 2 for action in actions)
        self._enemy, self._time = self._enemy - damage, self._time + 1
        self._alive &= self._random.random(3) > 0.2
        info = {"battle_won": bool(self._enemy <= 0), "dead_allies": int(3 - self._alive.sum())}
        is_over = info["battle_won"] or not self._alive.any()
        if not is_over and self._time == self.episode_limit:
            is_over, self.timeouts = True, self.timeouts + 1
            if self.continuing_episode:
                info["episode_limit"] = True
        self.battles_game, self.battles_won = self.battles_game + is_over, self.battles_won + info["battle_won"]
        return damage / 3 + 10 * info["battle_won"], is_over, info

    def get_obs(self):
        return [np.array([1 + agent, self._enemy], np.float32) * alive for agent, alive in enumerate(self._alive)]

    def get_state(self):
        return np.array([*self._alive, self._enemy, self._time], np.float32)

    def get_avail_actions(self):
        return [[0, 1, 1] if alive else [1, 0, 0] for alive in self._alive]

    def get_avail_agent_actions(self, agent_id):
        return self.get_avail_actions()[agent_id]

    def get_stats(self):
        counts = {"battles_won": self.battles_won, "battles_game": self.battles_game, "timeouts": self.timeouts}
        rate = self.battles_won / self.battles_game
        return {**counts, "battles_draw": self.timeouts, "win_rate": rate, "restarts": 0}

    def close(self):
        pass


def play_randomly(env, episodes):
    """Everything that the loop sees."""
    random, sizes = np.random.default_rng(1), env.get_env_info()
    seen = [sizes]
    for _ in range(episodes):
        seen.append(env.reset())
        is_over = False
        while not is_over:
            available = [env.get_avail_agent_actions(agent) for agent in range(sizes["n_agents"])]
            reward, is_over, info = env.step([random.choice(np.nonzero(flags)[0]) for flags in available])
            seen.append([reward, is_over, {"episode_limit": False, **info}])
            seen.append([env.get_obs(), env.get_state(), env.get_avail_actions()])
    return [*seen, env.get_stats()]

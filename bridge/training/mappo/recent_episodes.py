"""The mean return and length of the learner's latest episodes."""

import numpy as np

from bridge.rollout.transitions import Transitions

_WINDOW = 100
_FEWEST = 10


class RecentEpisodes:
    """The latest 100 of one behavior's agents, or all that ended in the latest batch if those are more.

    A dead agent's return has its team's later rewards, as it is credited with them. Otherwise, learning to make
    a sacrifice would look like getting worse.

    Args:
        agents: How many began together. Short episodes end first, so there is no mean until as many have ended.
    """

    def __init__(self, agents: int) -> None:
        self._missing = max(agents, _FEWEST)
        self._returns = np.zeros(0)
        self._lengths = np.zeros(0)

    def note(self, batch: Transitions) -> None:
        """Keep the episodes that end in a batch. Its extra "returns" is what each had earned at its decision."""
        ended = batch.ended
        count = int(ended.sum())
        self._missing -= count
        kept = max(count, _WINDOW)
        self._returns = np.append(self._returns, (batch.extras["returns"] + batch.total_rewards)[ended])[-kept:]
        self._lengths = np.append(self._lengths, batch.steps[ended] + 1)[-kept:]

    def means(self) -> dict[str, float]:
        """By their names in the log. It is empty until there are enough episodes to go by."""
        if self._missing > 0:
            return {}
        return {"ep_rew_mean": float(self._returns.mean()), "ep_len_mean": float(self._lengths.mean())}

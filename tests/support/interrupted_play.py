"""Interrupts an environment's calls at each line, and checks that no reward goes missing unannounced."""

from gymnasium import spaces

from bridge.client import Simulator
from bridge.errors import UsageError
from tests.support.interrupts import interrupted, lines_of

ADAPTERS = ("envs", "rllib", "sb3.py", "rollout/delivery.py")


class Pair(Simulator):
    """Two agents that earn 1, then 2, and end."""

    capacity = 2
    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(2)

    def reset(self, agent, seed, options):
        pass

    def observe(self, agent):
        return self.episode_steps(agent)

    def act(self, agent, action):
        pass

    def advance(self):
        pass

    def reward(self, agent):
        return self.episode_steps(agent)

    def completion(self, agent):
        return self.episode_steps(agent) == 2


class Episode:
    """A learner's loop in pieces. `advance` makes one call of the environment and adds up what it earned."""

    def __init__(self, env):
        self.env = env

    def begin(self):
        self.total, self.is_over = 0.0, False
        self.env.reset()

    def advance(self):
        raise NotImplementedError

    def finish(self):
        while not self.is_over:
            self.advance()


def check_every_line(episode, true_return):
    """Ctrl-C in the reset, and in each call of the episode: going on gives the true return, or demands a reset."""
    calls = [episode.begin]
    episode.begin()
    while not episode.is_over:
        episode.advance()
        calls.append(episode.advance)
    assert episode.total == true_return

    refusals = 0
    for index, call in enumerate(calls):
        lines_by_folders = []
        for folders in (ADAPTERS, ("rollout",)):
            replay(calls[:index])
            lines_by_folders.append(lines_of(call, folders))
        own, deeper = lines_by_folders
        # The drivers' lines all run inside one line of the adapter, so a sample of them will do.
        for place in own + deeper[index::40]:
            replay(calls[:index] or [episode.begin])
            if not interrupted(call, place.__eq__, (*ADAPTERS, "rollout")):
                continue
            refusal = finish_or_refusal(episode)
            assert "call reset()" in refusal if refusal else episode.total == true_return, (place, refusal)
            refusals += bool(refusal)
    assert refusals > len(calls)


def replay(calls):
    for call in calls:
        call()


def finish_or_refusal(episode):
    try:
        episode.finish()
    except UsageError as error:
        return str(error)
    return None

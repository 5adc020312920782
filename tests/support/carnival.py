"""A family of simulators, each drawn from a seed, that between them do all that a planned frame can carry."""

import numpy as np
from gymnasium import spaces

from bridge.client import Behavior, Completion, Seat, Simulator

OBSERVATIONS = [
    spaces.Box(-np.inf, np.inf, (3,), np.float32),
    # The keys are out of order, and the leaves have sizes that leave each other unaligned.
    spaces.Dict(
        [("z", spaces.MultiBinary(3)), ("m", spaces.Box(-9, 9, (2, 2), np.float64)), ("a", spaces.Discrete(7))]
    ),
    spaces.Tuple([spaces.Box(0, 1, (1,), np.bool_), spaces.Box(0, 255, (2, 1, 3), np.uint8)]),
]
ACTIONS = [
    spaces.Box(-1, 1, (2,), np.float32),
    spaces.Discrete(3, start=1),
    spaces.Dict(
        [("y", spaces.MultiDiscrete([2, 3])), ("x", spaces.Box(-1, 1, (1,), np.float64)), ("w", spaces.Discrete(2))]
    ),
]


def draw(space, count, dice):
    """A batch of a space's values."""
    if isinstance(space, spaces.Dict):
        return {key: draw(part, count, dice) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(draw(part, count, dice) for part in space)
    if isinstance(space, spaces.Discrete):
        return space.start + dice.integers(2, size=count)
    if space.dtype.kind == "f":
        return dice.uniform(-1, 1, (count, *space.shape)).astype(space.dtype)
    return dice.integers(2, size=(count, *space.shape)).astype(space.dtype)


def _masks(space, count, dice):
    if isinstance(space, spaces.Dict):
        return {key: _masks(part, count, dice) for key, part in space.items()}
    if isinstance(space, spaces.Box):
        return None
    sizes = np.atleast_1d(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    # `draw` takes only the first two choices, so those are always allowed.
    return np.hstack([(np.arange(size) < 2) | (dice.random((count, size)) < 0.5) for size in sizes])


class Performers(Behavior):
    """Every callback draws from the world's dice and is logged, so any change in the calls changes all that follows."""

    def __init__(self, name, world, seated):
        self.behavior_name = name
        self.world = world
        dice = world.dice
        self.capacity = seated + int(dice.integers(0 if seated else 1, 2 if seated else 5))
        self.observation_space = OBSERVATIONS[dice.integers(3)]
        self.action_space = ACTIONS[dice.integers(3)]
        self.ending = dice.choice([0, 0.05, 0.3])
        if not isinstance(self.action_space, spaces.Box) and dice.random() < 0.5:
            self.mask_batch = lambda agents: _masks(self.action_space, len(agents), dice)
        if dice.random() < 0.6:
            self.info_batch = self._info
        if not world.is_regular and dice.random() < 0.5:
            self.deciding_batch = lambda agents: dice.random(len(agents)) < 0.7

    def _note(self, callback, agents, *arguments):
        history = [self._history(agent) for agent in agents.tolist() if agent in self.agent_ids]
        self.world.log.append((self.behavior_name, callback, agents.copy(), history, *arguments))

    def _history(self, agent):
        reads = (self.episode_steps, self.episode_time, self.last_reward, self.last_completion)
        return [read(agent) for read in reads]

    def reset_batch(self, agents, seeds, options):
        self._note("reset", agents, seeds)
        self._meddle()

    def act_batch(self, agents, actions):
        self._note("act", agents, actions)
        self._meddle()

    def reward_batch(self, agents):
        self._note("reward", agents)
        self._meddle()
        rewards = self.world.dice.normal(size=len(agents))
        return np.where(self.world.dice.random(len(agents)) < self.world.invalid, np.nan, rewards)

    def completion_batch(self, agents):
        self._note("completion", agents)
        self._meddle()
        return self.world.completions(len(agents), self.ending)

    def observe_batch(self, agents):
        self._note("observe", agents)
        self._meddle()
        return draw(self.observation_space, len(agents), self.world.dice)

    def _info(self, agents):
        dice = self.world.dice
        count = len(agents)
        info = {"speed": dice.random(count).astype(np.float32)}
        if dice.random() < 0.3:
            info["hit"] = {"where": dice.integers(9, size=(count, 2)), "hard": dice.random(count) < 0.5}
            info["_hit"] = dice.random(count) < 0.5
        if dice.random() < 0.05:
            info["word"] = ["text, which no planned tick holds"] * count
        return info

    def _meddle(self):
        """Now and then an agent joins, leaves or starts again, in the middle of a step."""
        dice = self.world.dice
        if not self.world.meddling or dice.random() > self.world.meddling:
            return
        agent = int(dice.integers(self.capacity))
        if agent not in self.agent_ids:
            self.add_agent(agent)
        elif dice.random() < 0.5:
            self.remove_agent(agent, Completion(dice.integers(3)), 0.5)
        else:
            self.restart_agent(agent)


class Carnival(Simulator):
    """With `is_regular`, there is one behavior, and agents never skip a decision. Only `meddling` adds any."""

    def __init__(self, seed, *, is_regular=False, invalid=0.0, meddling=None):
        self.dice = dice = np.random.default_rng(seed)
        self.is_regular = is_regular
        self.meddling = (0 if is_regular else 0.025) if meddling is None else meddling
        self.invalid = invalid
        self.log = []
        self.step_duration = dice.choice([0, 0.1])
        self.settling_steps = int(not is_regular and dice.random() < 0.15)
        names = ["clown", "juggler"][: 1 if is_regular else dice.integers(1, 3)]
        if dice.random() < 0.5:
            self.arena_count = int(dice.integers(1, 4))
            seats = range(dice.integers(1, 4))
            self.roster = [Seat(f"seat {seat}", names[seat % len(names)], f"team {seat % 2}") for seat in seats]
            self.state_space = [None, *OBSERVATIONS][dice.integers(4)]
        seated = {name: self.arena_count * sum(seat.behavior == name for seat in self.roster) for name in names}
        self.behaviors = [Performers(name, self, seated[name]) for name in names]
        if is_regular and self.arena_count:
            self.behaviors[0].capacity = seated["clown"]
            self.behaviors[0].ending = 0

    def completions(self, count, share):
        is_ending = self.dice.random(count) < share
        if self.dice.random() < 0.3:
            return is_ending
        return (is_ending * self.dice.integers(1, 4, count)).astype(np.uint8)

    def advance(self):
        self.log.append("advance")

    def reset_arena_batch(self, arenas, seeds, options):
        self.log.append(("reset arenas", arenas.copy(), seeds))

    def arena_completion_batch(self, arenas):
        self.log.append(("complete arenas", arenas.copy()))
        return self.completions(len(arenas), 0.15)

    def team_rewards_batch(self, arenas):
        return self.dice.normal(size=(len(arenas), len({seat.team for seat in self.roster})))

    def arena_state_batch(self, arenas):
        self.behaviors[0]._meddle()
        return draw(self.state_space, len(arenas), self.dice)

    def arena_info_batch(self, arenas):
        return {"score": self.dice.integers(9, size=len(arenas))} if self.dice.random() < 0.3 else {}

"""Tiny tasks, each of which needs one capability of the trainer. The best return of each is 1."""

import numpy as np
from gymnasium import spaces

import bridge
from bridge.client import Behavior, Completion, EntityList, Parameter, Seat, Simulator


def train(server, folder, **options):
    """With short rollouts, since these tasks have many agents and short episodes."""
    defaults = {"rollout_steps": 4, "keep_every": 10**9, "tensorboard": False}
    return bridge.train("mappo", server, out=folder, **defaults | options)


def rows_of(batch, agents):
    return {key: rows_of(part, agents) for key, part in batch.items()} if isinstance(batch, dict) else batch[agents]


class Quiz(Simulator):
    """One question an episode, for all agents at once. `deal` sets `seen`, and `pay` marks the answers."""

    def __init__(self, copies=256):
        self.capacity = copies
        self.random = np.random.default_rng(0)
        self.deal()

    def reset_batch(self, agents, seeds, options):
        if seeds[0] is not None:
            self.random = np.random.default_rng(seeds[0])
        self.deal()

    def observe_batch(self, agents):
        return rows_of(self.seen, agents)

    def act_batch(self, agents, actions):
        assert len(agents) == self.capacity
        self.paid = np.asarray(self.pay(actions), float)

    def advance(self):
        pass

    def reward_batch(self, agents):
        return self.paid[agents]

    def completion_batch(self, agents):
        return np.ones(len(agents), bool)


class Cockpit(Quiz):
    """Every kind of action at once. The gear that is shown is masked half the time, and then the next is right."""

    observation_space = spaces.Dict(
        speed=spaces.Box(100, 200, (1,)), gear=spaces.Discrete(3, start=1), lamps=spaces.MultiBinary(2)
    )
    action_space = spaces.Dict(
        throttle=spaces.Box(100, 200, (1,)),
        levers=spaces.Tuple([spaces.Discrete(3, start=1), spaces.MultiDiscrete([2, 3])]),
        lamps=spaces.MultiBinary(2),
    )

    def deal(self):
        count = self.capacity
        self.is_stuck = self.random.random(count) < 0.5
        self.seen = {
            "speed": self.random.uniform(120, 180, (count, 1)).astype(np.float32),
            "gear": self.random.integers(1, 4, count),
            "lamps": self.random.integers(2, size=(count, 2), dtype=np.int8),
        }

    def mask_batch(self, agents):
        gears = ~(self.is_stuck[:, None] & (self.seen["gear"][:, None] == [1, 2, 3]))
        return {"throttle": None, "levers": (gears[agents], np.ones((len(agents), 5), bool)), "lamps": None}

    def pay(self, actions):
        gear = (self.seen["gear"] - 1 + self.is_stuck) % 3 + 1
        marks = [
            1 - abs(actions["throttle"] - self.seen["speed"])[:, 0] / 20,
            actions["levers"][0] == gear,
            (actions["levers"][1] == self.seen["lamps"] * [1, 2]).mean(axis=1),
            (actions["lamps"] == self.seen["lamps"]).mean(axis=1),
        ]
        return np.mean(marks, axis=0)


class Picture(Quiz):
    """Which channel has the spot, wherever it is?"""

    observation_space = spaces.Box(0, 255, (7, 13, 3), np.uint8)
    action_space = spaces.Discrete(3)

    def deal(self):
        count = self.capacity
        self.answers = self.random.integers(3, size=count)
        self.seen = self.random.integers(40, size=(count, 7, 13, 3), dtype=np.uint8)
        rows = self.random.integers(6, size=count)
        columns = self.random.integers(12, size=count)
        for down, across in np.ndindex(2, 2):
            self.seen[np.arange(count), rows + down, columns + across, self.answers] = 255

    def pay(self, actions):
        return actions == self.answers


class Crowd(Quiz):
    """On which side is the one entity that is marked? The padding is full of marked ones."""

    observation_space = EntityList(spaces.Dict(side=spaces.Box(-1, 1, (1,)), marked=spaces.Discrete(2)), 6)
    action_space = spaces.Discrete(2)

    def deal(self):
        count = self.capacity
        lengths = self.random.integers(1, 7, count)
        chosen = self.random.integers(lengths)
        sides = self.random.choice(np.float32([-1, 1]), (count, 6, 1))
        marked = (np.arange(6) == chosen[:, None]) | (np.arange(6) >= lengths[:, None])
        self.answers = sides[np.arange(count), chosen, 0] > 0
        self.seen = {"items": {"side": sides, "marked": marked.astype(np.int64)}, "length": lengths}

    def pay(self, actions):
        return actions == self.answers


class Lock(Quiz):
    """It opens only if the first `dials` of five are all right, which chance does once in 32,768 tries for five."""

    observation_space = spaces.Discrete(2)
    action_space = spaces.MultiDiscrete([8] * 5)
    CODES = np.array([[3, 1, 4, 1, 5], [2, 7, 1, 0, 6]])

    def __init__(self, copies=256):
        self.parameters = {"dials": Parameter(5, 1, 5), "rust": Parameter(0.0), "colour": Parameter("red")}
        self.history = []
        super().__init__(copies)

    def deal(self):
        self.seen = self.random.integers(2, size=self.capacity)

    def player_action_batch(self, agents):
        return self.CODES[self.seen[agents]]

    def pay(self, actions):
        self.history.append({name: self.parameter(name) for name in self.parameters})
        return (actions == self.CODES[self.seen])[:, : self.parameter("dials")].all(axis=1)


class Annuity(Quiz):
    """Take 1 and terminate, or take 0.5 and go on. The limit is one step, so only a bootstrap shows the rest."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)
    max_episode_steps = 1

    def deal(self):
        self.seen = np.zeros(self.capacity, np.int64)

    def pay(self, actions):
        return np.where(actions, 0.5, 1)

    def completion_batch(self, agents):
        return self.paid[agents] == 1


class Fidget(Quiz):
    """Whatever it did last pays nothing, and it cannot see what that was. So only drawn actions earn, a half."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)

    def __init__(self, copies=256):
        self.previous = np.zeros(copies, np.int64)
        super().__init__(copies)

    def deal(self):
        self.seen = np.zeros(self.capacity, np.int64)

    def pay(self, actions):
        has_changed = actions != self.previous
        self.previous = actions.copy()
        return has_changed


class Cue(Simulator):
    """The first step shows a cue, and the fourth pays for naming it."""

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(2)

    def __init__(self, copies=128):
        self.capacity = copies
        self.random = np.random.default_rng(0)
        self.cues = np.zeros(copies, np.int64)
        self.ages = np.zeros(copies, np.int64)
        self.answers = np.zeros(copies, np.int64)

    def reset_batch(self, agents, seeds, options):
        self.cues[agents] = self.random.integers(2, size=len(agents))
        self.ages[agents] = 0

    def observe_batch(self, agents):
        return np.where(self.ages[agents] == 0, self.cues[agents], 2)

    def act_batch(self, agents, actions):
        self.answers[agents] = actions

    def player_action_batch(self, agents):
        return self.cues[agents]

    def advance(self):
        self.ages += 1

    def reward_batch(self, agents):
        return 1.0 * ((self.ages == 4) & (self.answers == self.cues))[agents]

    def completion_batch(self, agents):
        return self.ages[agents] == 4


class Players(Behavior):
    """One agent in each arena. It is shown a number below `choices`, and decides once in `period` ticks."""

    def __init__(self, world, name, choices, period=1):
        self.behavior_name = name
        self.capacity = world.arena_count
        self.observation_space = spaces.Discrete(choices)
        self.action_space = spaces.Discrete(choices)
        self.world = world
        self.period = period
        self.shown = np.zeros(self.capacity, np.int64)
        self.chosen = np.zeros(self.capacity, np.int64)
        self.decisions = 0

    def observe_batch(self, agents):
        return self.shown[agents]

    def act_batch(self, agents, actions):
        self.chosen[agents] = actions
        self.decisions += len(agents)

    def deciding_batch(self, agents):
        return self.world.ages[agents] % self.period == 0

    def reward_batch(self, agents):
        return np.zeros(len(agents))

    def completion_batch(self, agents):
        return np.zeros(len(agents), bool)

    @property
    def is_right(self):
        return self.shown == self.chosen


class Arenas(Simulator):
    """Arenas of `Players`, which last `length` ticks."""

    length = 1

    def __init__(self, copies, *players):
        self.arena_count = copies
        self.behaviors = [Players(self, name, *rest) for name, _, *rest in players]
        self.roster = [Seat(f"{name}_0", name, team) for name, team, *_ in players]
        self.random = np.random.default_rng(0)
        self.ages = np.zeros(copies, np.int64)

    def reset_arena_batch(self, arenas, seeds, options):
        self.ages[arenas] = 0
        for players in self.behaviors:
            players.shown[arenas] = self.random.integers(players.action_space.n, size=len(arenas))

    def advance(self):
        self.ages += 1

    def arena_completion_batch(self, arenas):
        return self.ages[arenas] == self.length


class Sacrifice(Arenas):
    """A hero who jumps at once dies, at a cost of 0.2. Later its team gets 1.2, if the slow scout is right."""

    length = 3

    def __init__(self, copies=128):
        super().__init__(copies, ("hero", "us", 2, 3), ("scout", "us", 3, 2))

    def advance(self):
        super().advance()
        hero = self.behaviors[0]
        hero.remove_agents(np.flatnonzero((self.ages == 1) & (hero.chosen == 1)), Completion.TERMINATED, -0.2)

    def team_rewards_batch(self, arenas):
        hero, scout = self.behaviors
        return 1.2 * ((self.ages == 3) & (hero.chosen == 1) & scout.is_right)[arenas, None]


class Duel(Arenas):
    """Two teams of different behaviors. One that names its number beats one that does not."""

    def __init__(self, copies=256):
        super().__init__(copies, ("cat", "cats", 3), ("mouse", "mice", 4))

    def team_rewards_batch(self, arenas):
        cat, mouse = self.behaviors
        lead = (1.0 * cat.is_right - mouse.is_right)[arenas]
        return np.stack([lead, -lead], axis=1)


class Windfall(Arenas):
    """The team earns the number that only the seer is shown. With `has_state`, that number is the state too."""

    def __init__(self, copies=256, has_state=False):
        super().__init__(copies, ("blind", "us", 1), ("seer", "us", 2))
        self.state_space = spaces.Discrete(2) if has_state else None

    def arena_state_batch(self, arenas):
        return self.behaviors[1].shown[arenas]

    def team_rewards_batch(self, arenas):
        return 1.0 * self.behaviors[1].shown[arenas, None]

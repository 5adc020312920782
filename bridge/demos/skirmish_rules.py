"""The rules of the skirmish, for many battles at once.

Arrays are indexed [battle, team, unit]. Each team's places are in its own frame, in which it starts in the west.
The other team's frame is that one turned half round, so one policy can play either side.
"""

import numpy as np

from bridge.protocol.tensors import Array

BLUE, RED = 0, 1
HALF_FIELD = np.array([8.0, 6.0])
SIGHT = 7.0
RANGE = 5.0
FULL_HEALTH = 10.0

NO_OP, NORTH, SOUTH, EAST, WEST, FIRST_ATTACK = range(6)
_MOVES = np.array([(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)], np.float64)
_START_LOW = (-6.0, -2.0)
_START_HIGH = (-5.0, 2.0)


def observation_size(seats: int) -> int:
    """Three numbers for the unit itself, and five for each other unit."""
    return 3 + 5 * (2 * seats - 1)


def state_size(seats: int) -> int:
    """Four numbers for each unit of both teams."""
    return 4 * 2 * seats


class Battles:
    """Two teams of `seats` units in each battle. A unit with no health is dead, or was never there."""

    def __init__(self, count: int, seats: int) -> None:
        self.places = np.zeros((count, 2, seats, 2))
        self.health = np.zeros((count, 2, seats))
        self.damage = np.ones((count, 2))
        """The health that one shot of each team takes."""
        self.shots = np.zeros((count, 2, seats, seats), np.bool_)
        """Which foe each unit shot in the last step."""
        self._seats = seats
        self._teammates = np.nonzero(~np.eye(seats, dtype=np.bool_))[1].reshape(seats, seats - 1)

    def begin(self, battle: int, units: int, red_damage: float, generator: np.random.Generator) -> None:
        """Start a battle, with `units` of each team's seats filled."""
        self.places[battle] = generator.uniform(_START_LOW, _START_HIGH, self.places.shape[1:])
        self.health[battle] = FULL_HEALTH * (np.arange(self._seats) < units)
        self.damage[battle, RED] = red_damage
        self.shots[battle] = False

    def fight(self, orders: Array) -> None:
        """Everyone shoots at once, and then moves. An order that is not allowed does nothing."""
        allowed = np.take_along_axis(self.masks(), orders[..., None], axis=-1)[..., 0]
        orders = np.where(allowed, orders, NO_OP)
        self.shots = orders[..., None] == FIRST_ATTACK + np.arange(self._seats)
        dealt = self.shots.sum(axis=2) * self.damage[..., None]
        # Rounded, so that a hundred shots of 0.1 leave nothing of 10.
        self.health = np.maximum(self.health - dealt[:, ::-1], 0).round(9)
        self.places += _MOVES[np.where(orders < FIRST_ATTACK, orders, NO_OP)]

    def scripted_orders(self, team: int) -> Array:
        """Each unit fights alone, and sees the whole field.

        It shoots its opposite number if it can. If not, it shoots the nearest foe, or walks towards that one.
        """
        offsets = self._foe_offsets()[:, team]
        distances = np.where(self.health[:, 1 - team, None] > 0, _lengths(offsets), np.inf)
        nearest = distances.argmin(axis=-1)
        towards = np.take_along_axis(offsets, nearest[..., None, None], axis=2)[:, :, 0]
        walk = (towards @ _MOVES.T).argmax(axis=-1)
        closest = distances.min(axis=-1)
        target = np.where(distances.diagonal(axis1=1, axis2=2) <= RANGE, np.arange(self._seats), nearest)
        return np.asarray(np.select([closest <= RANGE, closest < np.inf], [FIRST_ATTACK + target, walk], NO_OP))

    def masks(self) -> Array:
        """A unit may move within the field, and shoot a living foe in range. The no-op is always allowed."""
        ahead = np.abs(self.places[..., None, :] + _MOVES)
        moves = (ahead[..., 0] <= HALF_FIELD[0]) & (ahead[..., 1] <= HALF_FIELD[1])
        attacks = (_lengths(self._foe_offsets()) <= RANGE) & (self.health[:, ::-1, None] > 0)
        masks = np.concatenate([moves, attacks], axis=-1) & (self.health[..., None] > 0)
        masks[..., NO_OP] = True
        return np.asarray(masks)

    def observations(self, battle: Array, team: Array, unit: Array) -> Array:
        """For each unit named: its own health and place, and then what it sees of each foe and each teammate."""
        place = self.places[battle, team, unit]
        mates = (battle[:, None], team[:, None], self._teammates[unit])
        offsets = np.concatenate([-self.places[battle, 1 - team], self.places[mates]], axis=1) - place[:, None]
        health = np.concatenate([self.health[battle, 1 - team], self.health[mates]], axis=1)
        distances = _lengths(offsets)
        others = np.dstack([np.ones_like(health), health / FULL_HEALTH, offsets / SIGHT, distances / SIGHT])
        others[(distances > SIGHT) | (health == 0)] = 0
        own = [self.health[battle, team, unit, None] / FULL_HEALTH, place / HALF_FIELD]
        return np.concatenate([*own, others.reshape(len(unit), -1)], axis=1, dtype=np.float32)

    def states(self, battles: Array) -> Array:
        """Every unit, blue first: whether it lives, its health and its place on the map."""
        health = self.health[battles, ..., None] / FULL_HEALTH
        units = np.concatenate([np.ones_like(health), health, self.map_places(battles) / HALF_FIELD], axis=-1)
        return np.where(health > 0, units, 0).reshape(len(battles), -1).astype(np.float32)

    def map_places(self, battles: Array | int) -> Array:
        """Both teams' places in blue's frame."""
        return np.asarray(self.places[battles] * np.array([1, -1])[:, None, None])

    def standing(self) -> Array:
        """Whether each team has a unit left."""
        return np.asarray(self.health.any(axis=-1))

    def _foe_offsets(self) -> Array:
        return np.asarray(-self.places[:, ::-1, None] - self.places[:, :, :, None])


def _lengths(offsets: Array) -> Array:
    return np.asarray(np.sqrt(offsets[..., 0] ** 2 + offsets[..., 1] ** 2))

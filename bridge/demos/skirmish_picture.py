"""Draws a battle of the skirmish."""

import numpy as np

from bridge.demos.skirmish_rules import FULL_HEALTH, HALF_FIELD, Battles
from bridge.protocol.tensors import Array

TEAM_COLOURS = ((80, 150, 255), (240, 90, 80))
_GROUND = (28, 32, 38)
_HEALTH = (110, 220, 120)
_WOUND = (70, 74, 80)
_PIXELS_A_PACE = 12
_RADIUS = 5
_BAR = 12
# A border keeps a unit at the edge of the field, and its health bar, in the picture.
_CENTRE = (HALF_FIELD + 2) * _PIXELS_A_PACE
_WIDTH, _HEIGHT = (2 * _CENTRE).astype(int)
_DISC = np.argwhere(np.hypot(*np.mgrid[-_RADIUS : _RADIUS + 1, -_RADIUS : _RADIUS + 1]) <= _RADIUS) - _RADIUS


def draw(battles: Battles, battle: int) -> Array:
    """The living units as discs under their health bars, and the last step's shots as lines. North is up."""
    picture = np.tile(np.array(_GROUND, np.uint8), (_HEIGHT, _WIDTH, 1))
    pixels = (_CENTRE + battles.map_places(battle) * (1, -1) * _PIXELS_A_PACE).round().astype(int)
    for team, unit, foe in np.argwhere(battles.shots[battle]):
        x, y = np.linspace(pixels[team, unit], pixels[1 - team, foe], 6 * _PIXELS_A_PACE).round().astype(int).T
        picture[y, x] = TEAM_COLOURS[team]
    for team, unit in np.argwhere(battles.health[battle]):
        _draw_unit(picture, pixels[team, unit], TEAM_COLOURS[team], battles.health[battle, team, unit] / FULL_HEALTH)
    return picture


def _draw_unit(picture: Array, pixel: Array, colour: tuple[int, int, int], health: float) -> None:
    x, y = pixel
    picture[y + _DISC[:, 0], x + _DISC[:, 1]] = colour
    bar = picture[y - _RADIUS - 4 : y - _RADIUS - 2, x - _BAR // 2 : x + _BAR // 2]
    bar[:] = _WOUND
    bar[:, : int(np.ceil(health * _BAR))] = _HEALTH

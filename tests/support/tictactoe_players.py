"""Players of PettingZoo's tic-tac-toe. A board is 1 for the player's own marks, and -1 for the other's."""

import functools

import numpy as np

LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


def perfect(observations, seeds):
    """It never loses."""
    return _play(observations, seeds, depth=9)


def fair(observations, seeds):
    """It takes a win and blocks one, and sees no further."""
    return _play(observations, seeds, depth=2)


def _play(observations, seeds, depth):
    planes = observations["observation"] if isinstance(observations, dict) else observations
    boards = (planes[..., 0].astype(int) - planes[..., 1]).reshape(-1, 9)
    actions = []
    for board, seed in zip(boards.tolist(), seeds.tolist(), strict=True):
        values = _move_values(tuple(board), depth)
        best = [square for square, value in values.items() if value == max(values.values())]
        actions.append(np.random.default_rng(seed).choice(best))
    return np.array(actions)


@functools.cache
def _move_values(board, depth):
    values = {}
    for square in (square for square in range(9) if not board[square]):
        after = (*board[:square], 1, *board[square + 1 :])
        if any(after[a] == after[b] == after[c] == 1 for a, b, c in LINES):
            values[square] = 1
        elif depth == 1 or all(after):
            values[square] = 0
        else:
            values[square] = -max(_move_values(tuple(-mark for mark in after), depth - 1).values())
    return values

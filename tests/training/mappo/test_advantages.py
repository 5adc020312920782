"""The walks over many agents' transitions, against plain loops over each life."""

import numpy as np
import pytest

from bridge.training.mappo.advantages import advantages, sequences


def random_lives(random):
    """Each life's rows in order of time, and what follows each row."""
    owners = random.integers(random.integers(1, 12), size=random.integers(1, 80))
    lives = [np.flatnonzero(owners == life) for life in np.unique(owners)]
    following = np.full(len(owners), -1)
    for rows in lives:
        following[rows[:-1]] = rows[1:]
    return lives, following


@pytest.mark.parametrize("seed", range(20))
def test_advantages_equal_a_loop_over_each_life(seed):
    random = np.random.default_rng(seed)
    lives, following = random_lives(random)
    errors = random.normal(size=(len(following), 2))
    decays = random.random((len(following), 1))
    expected = np.zeros_like(errors)
    for rows in lives:
        later = 0
        for row in rows[::-1]:
            later = errors[row] + decays[row] * later
            expected[row] = later
    np.testing.assert_allclose(advantages(errors, decays, following), expected)


@pytest.mark.parametrize("length", [1, 3, 10**9])
def test_sequences_cut_each_life_in_order(length):
    lives, following = random_lives(np.random.default_rng(length))
    expected = [rows[start : start + length].tolist() for rows in lives for start in range(0, len(rows), length)]
    assert sorted(run[run >= 0].tolist() for run in sequences(following, length)) == sorted(expected)

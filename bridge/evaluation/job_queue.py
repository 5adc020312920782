"""The jobs that a runner holds and no simulator has begun."""

import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from bridge.evaluation.jobs import Job

Setup: TypeAlias = tuple[int, int]
"""A lineup and a scenario. A simulator plays one of these at a time."""

_setup_of = operator.attrgetter("key.lineup", "key.scenario")


class JobQueue:
    """First in, first out among the jobs of one setup."""

    def __init__(self) -> None:
        self.by_setup: dict[Setup, list[Job]] = {}
        """No list is empty. The setup that has waited longest is first."""

    def __iter__(self) -> Iterator[Job]:
        return itertools.chain.from_iterable(self.by_setup.values())

    def add(self, jobs: Iterable[Job]) -> None:
        """Put these at the back."""
        for setup, alike in itertools.groupby(jobs, _setup_of):
            self.by_setup.setdefault(setup, []).extend(alike)

    def put_back(self, jobs: Iterable[Job]) -> None:
        """Put jobs that were taken where they belong."""
        everything = sorted([*self, *jobs])
        self.by_setup.clear()
        self.add(everything)

    def take(self, setup: Setup, most: int) -> list[Job]:
        """Remove the first of a setup that has some."""
        waiting = self.by_setup[setup]
        taken = waiting[:most]
        del waiting[:most]
        if not waiting:
            del self.by_setup[setup]
        return taken

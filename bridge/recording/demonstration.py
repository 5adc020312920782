"""Lets a player play, while the server records."""

import contextlib
import os
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from bridge.errors import SimulatorExitedError, SimulatorLostError, UsageError
from bridge.fleet.fleet import Fleet
from bridge.fleet.update import Update
from bridge.protocol.spec import Capability

# A simulator that fell behind must not then rush, with a person at the controls.
_LONGEST_CATCH_UP = 0.1


@dataclass
class Played:
    """What has been played so far."""

    steps: int = 0
    returns: list[float] = field(default_factory=list)
    """One for each agent's episode that has ended."""
    episodes: int = 0
    """Those of arenas, and of agents on their own."""


def demonstrate(
    fleet: Fleet,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    seed: int | None = None,
    pace: float | None = 1.0,
    on_step: Callable[[Played], None] = lambda played: None,
) -> Played:
    """Step a fleet with its players' actions, until a budget is spent or a simulator quits.

    Args:
        fleet: Of simulators that have the capability DEMONSTRATION, on a server that records.
        episodes: Stop after this many have ended. An arena's counts once.
        steps: Stop after this many.
        seed: For the first reset.
        pace: Hold simulated time to this multiple of real time. None is as fast as it goes.
        on_step: Called after each step.
    """
    if pace is not None and not pace > 0:
        raise UsageError(f"pace must be above 0, or None, not {pace}")
    fleet.require(Capability.DEMONSTRATION, "a demonstration, for which a simulator reports its player's actions,")
    # A simulator that runs in real time keeps its own pace.
    period = fleet.spec.step_duration / pace if pace and fleet.spec.action_timeout is None else 0.0
    played = Played()
    due = 0.0
    try:
        fleet.reset(seed=seed)
        while (steps is None or played.steps < steps) and (episodes is None or played.episodes < episodes):
            time.sleep(max(due - time.perf_counter(), 0))
            due = max(due, time.perf_counter() - _LONGEST_CATCH_UP if played.steps else time.perf_counter()) + period
            _count(fleet, fleet.demonstrate(), played)
            on_step(played)
    except (SimulatorExitedError, SimulatorLostError):
        if not any(simulator.has_quit for simulator in fleet.simulators):
            raise
    return played


def record_player(
    path: str | os.PathLike[str], simulators: int, fleet_options: dict[str, Any], *, seed: int | None, **budget: Any
) -> None:
    """What `envbridge record` does: `demonstrate` on a fleet of its own, which records, until Ctrl-C at the latest."""
    # A player who closes the window has finished, so nothing waits for a replacement.
    options = {**fleet_options, "record": path, "max_restarts": 0}
    with contextlib.suppress(KeyboardInterrupt), Fleet(None, simulators, **options) as fleet:
        # With a seed in it, the recording can be replayed.
        demonstrate(fleet, seed=secrets.randbits(30) if seed is None else seed, **budget)


def _count(fleet: Fleet, update: Update, played: Played) -> None:
    played.steps += 1
    played.episodes += sum(int(rows.ended.sum()) for rows in update.arenas())
    for rows in update.agents():
        if rows.totals is not None:
            played.returns += rows.totals.returns[rows.ended].tolist()
            played.episodes += int((fleet.arena_of(rows.behavior.name)[rows.ids[rows.ended]] < 0).sum())

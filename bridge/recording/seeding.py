"""Which agents and arenas a recording has given a seed so far. Only those can be expected to repeat."""

import numpy as np

from bridge.protocol.commands import NO_SEED, Chosen, Command, Reset, Step, Targets
from bridge.protocol.spec import SimulatorSpec
from bridge.protocol.tensors import Array


def has_seed(command: Command) -> bool:
    """Whether a command seeds anything."""
    return _seeds_some(_targets(command)) or (isinstance(command, Reset) and command.seed is not None)


class Seeding:
    """An evaluation, for one, resets everything with no seed and then seeds only the slots that it plays."""

    def __init__(self, spec: SimulatorSpec, *, is_ever_seeded: bool) -> None:
        self.is_ever_seeded = is_ever_seeded
        # With no seed anywhere, the only hope is a simulator that draws no random numbers.
        self.agents = [np.full(behavior.capacity, not is_ever_seeded) for behavior in spec.behaviors]
        self.arenas = np.full(0 if spec.arenas is None else spec.arenas.count, not is_ever_seeded)
        self._seats = [len(spec.seats(behavior.name)) for behavior in spec.behaviors]

    def follow(self, command: Command) -> None:
        """Note what a command seeds."""
        targets = _targets(command)
        if _seeds_some(targets):
            for behavior, chosen in targets.agents.items():
                self.agents[behavior][_seeded(chosen)] = True
            self.arenas[_seeded(targets.arenas)] = True
            for flags, seats in zip(self.agents, self._seats, strict=True):
                flags[: len(self.arenas) * seats] = self.arenas.repeat(seats)
        elif has_seed(command):
            for flags in (*self.agents, self.arenas):
                flags.fill(True)


def _targets(command: Command) -> Targets:
    if isinstance(command, Reset):
        return command.targets
    return (command.reset if isinstance(command, Step) else None) or Targets()


def _seeded(chosen: Chosen | None) -> Array:
    return np.zeros(0, np.intp) if chosen is None or chosen.seeds is None else chosen.ids[chosen.seeds != NO_SEED]


def _seeds_some(targets: Targets) -> bool:
    return any(len(_seeded(chosen)) for chosen in (*targets.agents.values(), targets.arenas))

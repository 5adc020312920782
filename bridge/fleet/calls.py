"""Divides a call among the simulators that hold its slots, and checks their answers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bridge.errors import ProtocolError, SimulatorError, SimulatorLostError, UsageError, printable
from bridge.fleet.handle import SimulatorHandle
from bridge.protocol.commands import Call
from bridge.protocol.events import Tick
from bridge.protocol.tensors import Array
from bridge.protocol.values import encode_value


class NotExposedError(UsageError, AttributeError):
    """The simulator does not let its trainer reach this name."""

    def __init__(self, name: str, simulator: str, exposed: Mapping[str, bool]) -> None:
        super().__init__(
            f"{name!r} cannot be reached: {simulator} exposes {list(exposed) or 'nothing'}. "
            f"Start it with `envbridge sim --expose {name}`, or with expose= in bridge.client.run. "
            "A declared parameter is changed with set_parameters"
        )


class FleetCall:
    """One call to some of a fleet's slots. All is checked when it is made, before anything is sent."""

    def __init__(self, handles: Sequence[SimulatorHandle], call: Call) -> None:
        self._slots = call.ids.tolist()
        self._results: dict[int, Any] = {}
        self.parts: list[tuple[SimulatorHandle, Call]] = []
        # Encoded now, so that a value which cannot travel is refused, and a later change to one has no effect.
        arguments = [encode_value(argument) for argument in call.arguments]
        keywords = {name: encode_value(value) for name, value in call.keywords.items()}
        values = dict(zip(self._slots, map(encode_value, call.values), strict=False))
        for handle in handles:
            first = handle.offsets[call.behavior]
            ids = np.unique(call.ids) - first
            ids = ids[(ids >= 0) & (ids < handle.spec.behaviors[call.behavior].capacity)]
            if len(ids):
                _check_exposed(handle, call)
                own_values = [values[slot] for slot in (ids + first).tolist()] if values else []
                self.parts.append((handle, Call(call.name, call.behavior, ids, arguments, keywords, own_values)))

    def take(self, handle: SimulatorHandle, part: Call, tick: Tick | None) -> None:
        """Note a simulator's answer. None means that it was lost."""
        if tick is not None and tick.call_failure is not None:
            raise SimulatorError(f"{part.name} failed in {handle.name}: {printable(tick.call_failure, lines=True)}")
        if part.values:
            # Also for a lost simulator, whose replacement then gets it.
            handle.supervisor.keep_assignment(part)
            return
        if tick is None:
            raise SimulatorLostError(f"{handle.name} was lost, so {part.name} has no result. The next step replaces it")
        if len(tick.results) != len(part.ids):
            problem = ProtocolError(f"the answer to a call has {len(tick.results)} results for {len(part.ids)} ids")
            raise handle.connection.blame(problem, tick.number)
        slots = part.ids + handle.offsets[part.behavior]
        self._results.update(zip(slots.tolist(), tick.results, strict=True))

    def results(self) -> list[Any]:
        """One for each slot, in the order that they were named."""
        return [self._results[slot] for slot in self._slots]


def checked_slots(agents: Sequence[int] | Array | None, count: int) -> Array:
    """The ids of a call's slots. None means all."""
    if agents is None:
        return np.arange(count)
    ids = np.asarray(agents) if len(agents) else np.zeros(0, np.intp)
    if ids.ndim != 1 or ids.dtype.kind not in "iu" or ((ids < 0) | (ids >= count)).any():
        raise UsageError(f"agents must be ids from 0 to {count - 1}, not {agents!r:.200}")
    return ids.astype(np.intp)


def _check_exposed(handle: SimulatorHandle, call: Call) -> None:
    exposed = handle.spec.exposed
    if call.name not in exposed:
        raise NotExposedError(call.name, handle.name, exposed)
    if call.values and exposed[call.name]:
        raise UsageError(f"{call.name!r} is a method of {handle.name}, and cannot be set")
    handle.require_idle()

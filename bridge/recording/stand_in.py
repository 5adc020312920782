"""Plays a recorded simulator to a trainer, in place of the engine."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from bridge.client.dialling import Dialler
from bridge.client.route import find_route
from bridge.errors import UsageError
from bridge.protocol.commands import Call, Command, Quit, Release, Render, Reset, SetParameters, Step, Targets
from bridge.protocol.events import Tick
from bridge.protocol.parameters import default_parameters
from bridge.recording.differences import mismatches
from bridge.recording.exchanges import Exchange, RecordedSimulator
from bridge.recording.recording import Recording, Source, opened
from bridge.transport.link import LinkClosedError


def stand_in(
    recording: Source,
    address: str | None = None,
    transport: str = "auto",
    *,
    simulator: int | None = None,
    any_actions: bool = False,
    labels: Mapping[str, str] | None = None,
    token: str | None = None,
    tls: Any = None,
    tls_name: str | None = None,
    connect_timeout: float | None = None,
) -> None:
    """Dial a trainer and answer it with the recorded ticks, until it goes away.

    The trainer gets a SimulatorError for a command that is not the recorded one, and at the end of the recording.
    The arguments that are not listed are those of `bridge.client.run`.

    Args:
        recording: A file, or a `Recording`.
        simulator: Which of the recording's to be. A launched stand-in is the one that had its launch index.
        any_actions: Answer even if the actions, seeds, options or parameters differ. The ticks then do not follow
            from the actions, so nothing can be learned from them.
    """
    recording = opened(recording)
    route = find_route(address, transport, token, tls, tls_name, None, False)
    recorded = _choose(recording, route.launch_index) if simulator is None else recording.simulator(simulator)
    spec = replace(recorded.spec, labels=dict(labels or {}), launch_index=route.launch_index, hardware=False)
    if connect_timeout is None and route.launch_index is not None:
        connect_timeout = 0
    script = _Script(recording, recorded, any_actions)
    stream = Dialler(route, spec, connect_timeout, False).connect()
    with contextlib.closing(stream.link), contextlib.suppress(LinkClosedError):
        while True:
            command = stream.receive()
            if type(command) is Quit:
                return
            if command is not None:
                stream.send(script.answer(command))


def _choose(recording: Recording, launch_index: int | None) -> RecordedSimulator:
    for found in recording.transcript().introductions() if launch_index is not None else ():
        if found.spec.launch_index == launch_index:
            return found
    originals = [found for found in recording.simulators if found.replaces is None]
    if len(originals) == 1 and not launch_index:
        return originals[0]
    if launch_index is not None and launch_index < len(originals):
        return originals[launch_index]
    numbers = [found.number for found in recording.simulators]
    raise UsageError(f"{recording.path} has the simulators {numbers}; choose one with --simulator")


class _Script:
    """The recorded resets and steps, in order. The other commands move nothing, so they may come and go."""

    def __init__(self, recording: Recording, recorded: RecordedSimulator, any_actions: bool) -> None:
        self._recording = recording
        self._recorded = recorded
        self._any_actions = any_actions
        self._parameters: dict[str, Any] = default_parameters(recorded.spec.parameters)
        self._rewind()

    def _rewind(self) -> None:
        self._recorded_parameters: dict[str, Any] = default_parameters(self._recorded.spec.parameters)
        self._exchanges = self._recording.exchanges(self._recorded.number)
        self._next = next(self._exchanges, None)

    def _take(self) -> Iterator[Exchange]:
        while self._next is not None:
            exchange = self._next
            self._next = next(self._exchanges, None)
            if isinstance(exchange.command, SetParameters):
                self._recorded_parameters.update(exchange.command.values)
            yield exchange

    def answer(self, command: Command) -> Tick:
        match command:
            case SetParameters(values):
                self._parameters.update(values)
            case Render():
                if self._next is None or self._next.command != command:
                    return Tick(error="the recording has no such picture at this point")
                return next(self._take()).tick
            case Call():
                return self._answer_call(command)
            case Reset(everything=True):
                return self._seek(command)
            case Reset() | Step():
                return self._go_on(command)
        return Tick()

    def _answer_call(self, call: Call) -> Tick:
        """The answer to the next call like it, if one comes before the next reset or step."""
        while self._next is not None and not isinstance(self._next.command, Reset | Step):
            exchange = next(self._take())
            if isinstance(exchange.command, Call) and self._is_same_call(exchange.command, call):
                return exchange.tick
        return Tick(call_failure="the recording has no such call at this point")

    def _is_same_call(self, recorded: Call, sent: Call) -> bool:
        fields = ["name", "behavior", "ids"]
        if not self._any_actions:
            fields += ["arguments", "keywords", "values"]
        return not any(any(mismatches(getattr(recorded, name), getattr(sent, name))) for name in fields)

    def _seek(self, reset: Reset) -> Tick:
        """A reset of everything goes to the next one like it, or else to the first."""
        problem = None
        for _ in range(2):
            for exchange in self._take():
                if isinstance(exchange.command, Reset) and exchange.command.everything:
                    found = self._objection(exchange, reset)
                    if found is None:
                        return exchange.tick
                    problem = problem or found
            self._rewind()
        return Tick(error=problem or "the recording has no reset")

    def _go_on(self, command: Reset | Step) -> Tick:
        for exchange in self._take():
            if not isinstance(exchange.command, SetParameters | Render | Call | Release):
                problem = self._objection(exchange, command)
                return exchange.tick if problem is None else Tick(error=problem)
        number = self._recorded.number
        simulators = self._recording.simulators
        heir = next((f"; simulator {one.number} took its place" for one in simulators if one.replaces == number), "")
        why = next(one.ended_because for one in simulators if one.number == number) or "it was cut off"
        return Tick(error=f"the recording of simulator {number} ends here ({why}{heir})")

    def _objection(self, exchange: Exchange, command: Reset | Step) -> str | None:
        assert isinstance(exchange.command, Reset | Step)
        pairs = [(_shape(exchange.command), _shape(command), "Use the recorded run's autoreset mode and limits")]
        if not self._any_actions:
            recorded = _content(exchange.command, self._recorded_parameters)
            sent = _content(command, self._parameters)
            pairs.append((recorded, sent, "To get the recorded ticks all the same, use --any-actions"))
        for recorded, sent, advice in pairs:
            for path, one, other in mismatches(recorded, sent):
                return (
                    f"the trainer left the recording at its tick {exchange.tick.number}: "
                    f"{path} was {one!r:.200} and is {other!r:.200}. {advice}"
                )
        return None


def _shape(command: Reset | Step) -> dict[str, Any]:
    """What must be the same for the recorded tick to be a lawful answer."""
    if isinstance(command, Reset):
        kind = "a reset of everything" if command.everything else "a reset of some"
        return {"command": kind, "reset": _ids(None if command.everything else command.targets)}
    ends = {"reset": _ids(command.reset), "truncate": _ids(command.truncate)}
    return {"command": "a step", "restart": command.restart, **ends}


def _content(command: Reset | Step, parameters: dict[str, Any]) -> dict[str, Any]:
    if isinstance(command, Reset):
        content = {"seed": command.seed, "seeds": _seeds(command.targets), "options": dict(command.options)}
    else:
        content = {"actions": {one.behavior: one.columns for one in command.actions}, "seeds": _seeds(command.reset)}
    return {**content, "parameters": parameters}


def _by_owner(targets: Targets | None) -> dict[Any, Any]:
    if targets is None:
        return {}
    return {**targets.agents, **({} if targets.arenas is None else {"arenas": targets.arenas})}


def _ids(targets: Targets | None) -> dict[Any, list[int]]:
    return {owner: sorted(chosen.ids.tolist()) for owner, chosen in _by_owner(targets).items()}


def _seeds(targets: Targets | None) -> dict[Any, Any]:
    return {owner: chosen.seeds for owner, chosen in _by_owner(targets).items()}

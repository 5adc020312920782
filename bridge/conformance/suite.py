"""Waits for a simulator, and runs every check on it."""

import contextlib
from collections.abc import Callable
from typing import Any

from bridge.conformance import command_checks, comparing_checks, data_checks, lifecycle_checks
from bridge.conformance.diagnosis import FlawError, diagnose
from bridge.conformance.probe import Probe, Settings
from bridge.conformance.real_time_check import real_time
from bridge.conformance.report import Report, Result, Status, failed, skipped
from bridge.errors import BridgeError, ListenError, ProtocolError, SimulatorError, UsageError
from bridge.fleet.direct import connect_directly
from bridge.launching.commands import CommandLine
from bridge.protocol.commands import SetParameters
from bridge.protocol.limitations import limitations_in
from bridge.protocol.parameters import default_parameters
from bridge.server.recorder import RecordingError
from bridge.server.server import Server
from bridge.transport.link import LinkClosedError

Check = Callable[[Probe], Result]

_DRIVING: dict[str, Check] = {
    "handshake": command_checks.handshake,
    "reset": lifecycle_checks.reset,
    "steps": lifecycle_checks.steps,
    "truncation": lifecycle_checks.truncation,
    "next_step": lifecycle_checks.next_step,
    "same_step": lifecycle_checks.same_step,
    "partial_reset": lifecycle_checks.partial_reset,
    "seeding": comparing_checks.seeding,
    "actions": comparing_checks.actions,
    "float64_actions": comparing_checks.float64_actions,
    "parameters": comparing_checks.parameters,
    "render": command_checks.render,
    "demonstration": command_checks.demonstration,
    "real_time": real_time,
    "unknown_fields": command_checks.unknown_fields,
    "release": command_checks.release,
    "quit": command_checks.quits,
}
_JUDGING: dict[str, Check] = {
    "ticks": data_checks.ticks,
    "spaces": data_checks.spaces,
    "values": data_checks.values,
    "endings": data_checks.endings,
    "masks": data_checks.masks,
    "ranges": data_checks.ranges,
    "observations": data_checks.observations,
    "rewards": data_checks.rewards,
    "speed": data_checks.speed,
}
CHECK_NAMES = (*_DRIVING, *_JUDGING)
"""In the order that they run."""

_MOVE_NOTHING = ("handshake", "release", "quit")
# Every later check resets and steps, so it would only fail again in the same way.
_NEEDED_BY_ALL = ("reset", "steps")


def check(
    server: Server | None = None,
    *,
    launch: CommandLine | None = None,
    listen: str | None = None,
    steps: int = 1000,
    seconds: float = 30.0,
    allow_hardware: bool = False,
    on_check: Callable[[str], None] | None = None,
    on_report: Callable[[Report], None] | None = None,
    **server_options: Any,
) -> Report:
    """Run every check on one simulator. Whatever the simulator does wrong is in the report, and is not raised.

    Args:
        server: Where to claim the simulator from. Without one, it makes its own and closes it at the end.
        launch: A command that starts the simulator. A launched simulator is told to quit at the end.
        listen: Where its own server listens. The default is a free port with `launch`, else 127.0.0.1:9630.
        steps: How long the main run of random play is.
        seconds: Cut that run short after this long.
        allow_hardware: Reset and move a simulator that declares hardware, with random actions.
        on_check: Called with each check's name as it begins.
        on_report: Called with the report before the server closes, which fails if a recording cannot be finished.
        server_options: Any of `Server`'s arguments, when it makes its own.
    """
    if not (steps >= 1 and seconds > 0):
        raise UsageError(f"steps and seconds must be above 0, not {steps} and {seconds}")
    with contextlib.ExitStack() as cleanup:
        try:
            simulator = cleanup.enter_context(connect_directly(server, launch, listen, server_options))
        except (UsageError, ListenError, RecordingError):
            # These are not the simulator's doing.
            raise
        except BridgeError as error:
            report = _without_a_simulator(error)
        else:
            probe = Probe(simulator, Settings(steps, seconds, allow_hardware, launch is not None))
            report = _Run(probe).everything(on_check or (lambda name: None))
        if on_report is not None:
            on_report(report)
        return report


def _without_a_simulator(error: BridgeError) -> Report:
    if isinstance(error, ProtocolError):
        fix = "Send a valid Hello as the first message. The schema describes each of its fields."
    else:
        fix = "Dial ENVBRIDGE_ADDRESS or ENVBRIDGE_TCP_ADDRESS if it is set, show ENVBRIDGE_TOKEN, and send Hello."
    results = dict.fromkeys(CHECK_NAMES, skipped("not run, because handshake failed"))
    return Report({**results, "handshake": failed(str(error), fix)})


class _Run:
    """Runs the checks in order, and reports each fault once, under the check that it belongs to."""

    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._results: dict[str, Result] = {}
        self._stopped_by: str | None = None

    def everything(self, on_check: Callable[[str], None]) -> Report:
        probe = self._probe
        for name, function in (_DRIVING | _JUDGING).items():
            on_check(name)
            if name not in self._results:
                self._run(name, function)
        speed = data_checks.measure_speed(probe.evidence) if self._results["speed"].status is Status.PASS else None
        results = {name: self._results[name] for name in CHECK_NAMES}
        limitations = [limitation.value for limitation in limitations_in(probe.spec.metadata)]
        return Report(results, probe.spec.name, probe.simulator.lane, speed, limitations)

    def _run(self, name: str, function: Check) -> None:
        reason = self._reason_to_skip(name)
        if reason is not None:
            self._results[name] = skipped(reason)
            return
        try:
            if name == "reset" and self._probe.spec.parameters:
                self._restore_parameters()
            self._results[name] = function(self._probe)
        except RecordingError:
            raise
        except BridgeError as error:
            self._fail(name, error)

    def _restore_parameters(self) -> None:
        """As every claim does: an earlier trainer may have changed them."""
        try:
            self._probe.call(SetParameters(default_parameters(self._probe.spec.parameters)))
        except BridgeError as error:
            culprit, result = diagnose(self._explained(error))
            raise FlawError(result.message, result.fix, culprit or "parameters") from None

    def _reason_to_skip(self, name: str) -> str | None:
        if self._probe.spec.hardware and not self._probe.settings.allow_hardware and name not in _MOVE_NOTHING:
            return "it would move hardware; see --allow-hardware"
        return None if self._stopped_by is None else f"not run, because {self._stopped_by} failed"

    def _fail(self, running: str, error: BridgeError) -> None:
        culprit, result = diagnose(self._explained(error))
        culprit = culprit or running
        self._results[running] = skipped(f"cut short, because {culprit} failed")
        if culprit not in self._results or self._results[culprit].status is not Status.FAIL:
            self._results[culprit] = result
        # After an error of its own, a simulator may exit.
        is_gone = isinstance(error, SimulatorError) or not self._probe.simulator.is_connected
        if is_gone or running in _NEEDED_BY_ALL:
            self._stopped_by = culprit

    def _explained(self, error: BridgeError) -> BridgeError:
        if not isinstance(error, LinkClosedError):
            return error
        program = self._probe.simulator.program
        if program is not None:
            program.wait(1)
        return LinkClosedError(f"the simulator was lost: {error}. {program.report() if program else ''}".strip())

"""Answers the trainer's calls, for the names that a simulator exposes and no others."""

from collections.abc import Mapping
from typing import Any

from bridge.client.simulator import Simulator
from bridge.errors import UsageError
from bridge.protocol.commands import Call
from bridge.protocol.events import Tick
from bridge.protocol.values import encode_value

_MAX_REPORT = 2000


def answer_call(simulator: Simulator, exposed: Mapping[str, bool], call: Call) -> Tick:
    """An error in a call is the caller's to handle, as it is locally, so the simulator goes on."""
    try:
        results = _results(simulator, exposed, call)
        # Encoded now, so that a result that cannot travel fails the call and not the stream.
        return Tick(results=[encode_value(result) for result in results])
    except Exception as error:
        report = f"{type(error).__name__}: {error}"
        return Tick(call_failure=report[:_MAX_REPORT].encode(errors="replace").decode())


def _results(simulator: Simulator, exposed: Mapping[str, bool], call: Call) -> list[Any]:
    if call.name not in exposed:
        raise UsageError(f"{call.name!r} is not exposed")
    is_method = exposed[call.name]
    if call.values and is_method:
        raise UsageError(f"{call.name!r} is a method, and cannot be set")
    if call.values:
        simulator._set_exposed(call)
        return []
    return simulator._get_exposed(call, is_method)

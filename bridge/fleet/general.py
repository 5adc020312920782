"""The general path through the fleet: a step for any of its simulators, from actions in any form that it takes."""

from collections.abc import Iterable, Mapping
from typing import Any

from bridge.errors import UsageError
from bridge.fleet.claims import Claims, count_slots
from bridge.fleet.dispatch import dispatch, require_every_slot
from bridge.fleet.handle import SimulatorHandle
from bridge.fleet.reset_guard import ResetGuard
from bridge.fleet.selection import Selection, check_resettable
from bridge.protocol.actions import OnMasked
from bridge.protocol.commands import Step, Targets
from bridge.protocol.spec import Capability


class GeneralSender:
    """Builds and checks every simulator's step before it sends the first, so a refusal changes nothing."""

    def __init__(
        self, claims: Claims, guard: ResetGuard, on_masked: OnMasked | None, *, autoresets: bool, restarts: bool
    ) -> None:
        self._claims = claims
        self._handles = claims.handles
        self._guard = guard
        self._on_masked = on_masked
        self._autoresets = autoresets
        self._restarts = restarts

    def send(
        self,
        actions: Mapping[str, Any] | None,
        reset: Selection | None,
        truncate: Selection | None,
        simulators: Iterable[int] | None,
    ) -> int:
        """As `Fleet.send`. Returns how many of the actions were masked."""
        handles = self._claims.idle(simulators)
        if not handles:
            raise UsageError("every simulator is still working on a step; call recv() first")
        resets = self._claims.divide_idle(reset, handles)
        truncations = self._claims.divide_idle(truncate, handles)
        steps = [(handle, self._new_step(handle, resets.get(handle), truncations.get(handle))) for handle in handles]
        actions = {} if actions is None else actions
        if not isinstance(actions, Mapping):
            raise UsageError(f"actions must be a dict with a batch for each behavior's name, not {actions!r:.200}")
        spec = self._handles[0].spec
        for name in actions:
            spec.behavior_index(name)
        masked = 0
        for index, behavior in enumerate(spec.behaviors):
            capacity = count_slots(self._handles, index)
            masked += dispatch(index, actions.get(behavior.name), capacity, steps, self._on_masked)
        self._guard.has_begun = True
        for handle, step in steps:
            handle.step(step)
        return masked

    def send_to_every_slot(self, actions: Any) -> int:
        """`send`, for one behavior and a batch that must have a row for every slot."""
        behavior, *others = self._handles[0].spec.behaviors
        if others:
            raise UsageError("the simulators have several behaviors, so use step()")
        require_every_slot(behavior, actions, count_slots(self._handles, 0))
        return self.send({behavior.name: actions}, None, None, range(len(self._handles)))

    def send_demonstration(self) -> None:
        """A step with no actions for each idle simulator, whose player chooses them."""
        self._guard.has_begun = True
        for handle in self._claims.idle(None):
            step = self._new_step(handle, None, None)
            step.demonstration = True
            for behavior in range(len(handle.spec.behaviors)):
                handle.agent_steps += len(handle.ledger.answerable(behavior, step.reset))
            handle.step(step)

    def _new_step(self, handle: SimulatorHandle, reset: Targets | None, truncate: Targets | None) -> Step:
        """A step with no actions yet, which also resets whatever autoreset does."""
        if reset is not None:
            check_resettable(reset, handle)
        if self._autoresets:
            reset = reset or Targets()
            handle.ledger.add_ended(reset)
        restart = self._restarts and Capability.RESTART in handle.spec.capabilities
        return Step([], reset or None, truncate, restart)

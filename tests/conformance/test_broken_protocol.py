"""Each check fails for a client that breaks its rule, and no other check fails."""

from dataclasses import replace

import numpy as np
import pytest
from google.protobuf.unknown_fields import UnknownFieldSet

from bridge.protocol.commands import Release, Render, Reset, SetParameters, Step
from bridge.protocol.events import AgentsAdded, AgentsReset, ArenasReset, Batch, Tick
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.spec import Capability
from bridge.transport.link import LinkClosedError
from tests.support.saboteur import Client, Teams, Walkers, check_client, client_for

CASES = []


def breaks(check, words):
    def register(client):
        CASES.append(pytest.param(client, check, words, id=client.__name__))
        return client

    return register


def batches(tick):
    return [event for event in tick.events if isinstance(event, Batch)]


def without(tick, kind):
    return replace(tick, events=[event for event in tick.events if not isinstance(event, kind)])


def is_partial(command):
    return isinstance(command, Reset) and not command.everything


class SpoilsTicks(Client):
    def answer(self, command):
        tick = super().answer(command)
        return self.spoil(command, tick) or tick


class SpoilsCommands(Client):
    def answer(self, command):
        return super().answer(self.spoil(command) or command)


@breaks("handshake", "render modes ['human']")
class OffersAWindow(Client):
    def declare(self, spec):
        return replace(spec, render_modes=("human",))


@breaks("handshake", "the limit is 1,048,576")
class SaysABadHello(Client):
    def declare(self, spec):
        return replace(spec, behaviors=(replace(spec.behaviors[0], capacity=2**21),))


@breaks("ticks", "both must be 31")
class SkipsANumber(SpoilsTicks):
    def spoil(self, command, tick):
        self.stream._tick_number += self.stream._tick_number == 30


@breaks("ticks", "no tick reports any time")
class HasATimeLimitButNoClock(SpoilsTicks):
    def declare(self, spec):
        return replace(spec, max_episode_seconds=5.0)

    def spoil(self, command, tick):
        tick.elapsed = 0.0


@breaks("spaces", "observation '/place' has dtype float64, not float32")
class SendsDoubles(SpoilsTicks):
    def spoil(self, command, tick):
        for batch in batches(tick):
            batch.observations[1] = batch.observations[1].astype(np.float64)


@breaks("spaces", "observation '/camera' has shape (3, 3, 2, 2), not (3, 2, 2, 3)")
class SendsChannelsFirst(SpoilsTicks):
    def spoil(self, command, tick):
        for batch in batches(tick):
            batch.observations[0] = batch.observations[0].transpose(0, 3, 1, 2)


@breaks("reset", "was not added")
class AddsItsAgentsOnlyOnce(SpoilsTicks):
    def spoil(self, command, tick):
        return without(tick, AgentsAdded) if self.stream._tick_number > 2 else None


@breaks("reset", "no agent asked for a decision in 1,000 ticks")
class NeverAsks(Client):
    def answer(self, command):
        return Tick()


@breaks("steps", "the simulator was lost")
class HangsUp(SpoilsTicks):
    def spoil(self, command, tick):
        if self.stream._tick_number == 40:
            raise LinkClosedError("crashed")


@breaks("endings", "has a row, but its episode has ended")
class SendsAnEndingTwice(SpoilsTicks):
    def spoil(self, command, tick):
        tick.events += [batch.take(batch.completions.nonzero()[0]) for batch in batches(tick)]


@breaks("endings", "has no final row")
class EndsAnArenaWithoutItsMembers(SpoilsTicks):
    simulator = Teams

    def spoil(self, command, tick):
        return without(tick, Batch) if any(batch.completions[:4].any() for batch in batches(tick)) else None


@breaks("truncation", "says that it is running")
class IgnoresTruncation(SpoilsCommands):
    def spoil(self, command):
        return replace(command, truncate=None) if isinstance(command, Step) else None


@breaks("truncation", "arena 0 was in Step.truncate")
class TruncatesNoArena(SpoilsCommands):
    simulator = Teams

    def spoil(self, command):
        if isinstance(command, Step) and command.truncate:
            command.truncate.arenas = None


@breaks("truncation", "has no final row by tick")
class TruncatesOnlyThoseThatAct(SpoilsTicks):
    def spoil(self, command, tick):
        if isinstance(command, Step) and command.truncate and not command.actions and not command.reset:
            return Tick()
        return without(tick, Batch) if self._has_no_action(command) else None

    def _has_no_action(self, command):
        return isinstance(command, Step) and command.truncate and len(command.actions[0].columns[0]) < 3


class Staggered(Walkers):
    """Only agent 0 ever decides."""

    def deciding(self, agent):
        return agent == 0


@breaks("truncation", "has no final row by tick")
class TruncatesOnlyThoseThatAsk(SpoilsCommands):
    simulator = Staggered

    def spoil(self, command):
        if isinstance(command, Step) and command.truncate:
            chosen = command.truncate.agents[0]
            command.truncate.agents[0] = chosen.where(chosen.ids == 0)


@breaks("truncation", "were reported as terminated")
class CallsEveryEndingTerminated(SpoilsTicks):
    def spoil(self, command, tick):
        for batch in batches(tick):
            batch.completions = np.minimum(batch.completions, 1)


@breaks("next_step", "has no reset event")
class ResetsOnlyWhatHasEnded(SpoilsCommands):
    def spoil(self, command):
        if isinstance(command, Step) and command.reset:
            chosen = command.reset.agents[0]
            command.reset.agents[0] = chosen.where(~self.world.simulator._population.episodes.live[chosen.ids])


@breaks("next_step", "asked to reset arena")
class ResetsArenasSilently(SpoilsTicks):
    simulator = Teams

    def spoil(self, command, tick):
        return without(tick, ArenasReset) if isinstance(command, Step) and not command.restart else None


@breaks("same_step", "was not reset, despite Step.restart")
class IgnoresRestart(SpoilsCommands):
    def spoil(self, command):
        return replace(command, restart=False) if isinstance(command, Step) else None


@breaks("partial_reset", "has a row in answer to a reset of other agents")
class StepsToReset(SpoilsTicks):
    def spoil(self, command, tick):
        if is_partial(command):
            return replace(tick, events=without(tick, Batch).events + batches(self.world.apply(Step())))
        return None


@breaks("partial_reset", "0.1 s passed")
class SettlesInAPartialReset(SpoilsTicks):
    def spoil(self, command, tick):
        return replace(tick, elapsed=0.1) if is_partial(command) else None


@breaks("partial_reset", "has no reset event")
class ResetsSomeSilently(SpoilsTicks):
    def spoil(self, command, tick):
        return without(tick, AgentsReset) if is_partial(command) else None


@breaks("float64_actions", "another effect")
class ReadsDoublesAsFloats(SpoilsCommands):
    def spoil(self, command):
        for actions in getattr(command, "actions", ()):
            push = actions.columns[1]
            actions.columns[1] = push.ravel().view(np.float32)[: len(push), None].clip(-1, 1)


@breaks("parameters", "must have no events")
class ResetsForParameters(SpoilsTicks):
    def spoil(self, command, tick):
        return self.world.apply(Reset()) if isinstance(command, SetParameters) else None


@breaks("parameters", "cannot drift left")
class RefusesADeclaredValue(SpoilsCommands):
    def spoil(self, command):
        if isinstance(command, SetParameters) and command.values["drift"] < 0:
            raise RuntimeError("cannot drift left")


@breaks("render", "holds ['uint8 (2, 2, 4)']")
class RendersWithAlpha(SpoilsTicks):
    def declare(self, spec):
        return replace(spec, render_modes=("rgb_array",))

    def spoil(self, command, tick):
        return Tick(pictures=[np.zeros((2, 2, 4), np.uint8)]) if isinstance(command, Render) else None


@breaks("demonstration", "no batch reported an action")
class OnlyClaimsToDemonstrate(SpoilsCommands):
    def declare(self, spec):
        return replace(spec, capabilities=spec.capabilities | {Capability.DEMONSTRATION})

    def spoil(self, command):
        return replace(command, demonstration=False) if isinstance(command, Step) else None


@breaks("real_time", "no info 'action_age' and no info 'missed_ticks' and no actions")
class OnlyClaimsRealTime(Client):
    def declare(self, spec):
        return replace(spec, action_timeout=0.01)


@breaks("unknown_fields", "what is field 1000?")
class ParsesStrictly(Client):
    def receive(self):
        parse, self.unknown = self.stream._parse, []

        def watch(message, *rest):
            self.unknown = UnknownFieldSet(pb.ExchangeResponse.FromString(message).command.step)
            return parse(message, *rest)

        self.stream._parse = watch
        try:
            return self.stream.receive()
        finally:
            del self.stream._parse

    def answer(self, command):
        for field in self.unknown:
            raise RuntimeError(f"what is field {field.field_number}?")
        return super().answer(command)


@breaks("unknown_fields", "unknown option")
class RefusesUnknownOptions(SpoilsCommands):
    def spoil(self, command):
        if getattr(command, "options", None):
            raise RuntimeError("unknown option")


@breaks("release", "the simulator was lost")
class ExitsOnRelease(SpoilsCommands):
    def spoil(self, command):
        if isinstance(command, Release):
            raise LinkClosedError("released")


@pytest.mark.parametrize(("client", "check", "words"), CASES)
def test_only_the_right_check_fails(client, check, words):
    report = check_client(client())
    assert report.names("fail") == [check], str(report)
    assert words in report.results[check].message
    assert report.results[check].fix
    assert not report.passed


def test_a_simulator_that_stops_answering_fails_at_the_deadline():
    class Hangs(Client):
        def answer(self, command):
            return None if self.stream._tick_number > 30 else super().answer(command)

    report = check_client(Hangs(), step_timeout=1)
    assert report.names("fail") == ["steps"]
    assert "stopped answering" in report.results["steps"].message
    assert report.results["seeding"].message == "not run, because steps failed"


def test_a_simulators_text_stays_text():
    class Shouts(Client):
        def answer(self, command):
            raise RuntimeError("\x1b[2Jgone")

    assert "\x1b" not in str(check_client(Shouts()))
    assert "\x1b" not in str(check_client(client_for(Teams, name="\x1b[2J"), steps=1))

"""Frames that are frozen in tests/samples/frames, against which every client is tested."""

import json

import pytest

from bridge.protocol.codec.tick_decoder import TickDecoder
from bridge.protocol.commands import Reset, Step
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.ledger.episode_table import Rules
from bridge.protocol.ledger.ledger import Ledger
from bridge.protocol.limits import Limits
from tests.support.golden import FRAMES, decode, golden_spec, read_frame

NAMES = sorted(path.relative_to(FRAMES).with_suffix("").as_posix() for path in FRAMES.rglob("*.bin"))


def expected(name):
    return json.loads((FRAMES / f"{name}.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", NAMES)
def test_a_frame_decodes_to_its_json(name):
    assert decode(name) == expected(name)


def test_every_kind_of_command_and_event_has_a_frame():
    frames = [expected(name) for name in NAMES]
    kinds = {one["kind"] for frame in frames for one in (frame, *frame.get("events", ()))}
    for message in (pb.Command, pb.Event):
        assert {field.name for field in message.DESCRIPTOR.oneofs_by_name["kind"].fields} <= kinds


@pytest.mark.parametrize("name", [name for name in NAMES if "unknown-fields" in name])
def test_the_unknown_fields_are_still_unknown(name):
    envelope, _, size = read_frame(name)
    envelope.DiscardUnknownFields()
    assert envelope.ByteSize() < size


def test_the_ticks_make_a_sound_session():
    spec = golden_spec()
    ledger, decoder = Ledger(spec, Rules()), TickDecoder(spec, Limits())
    for show, command, name in ((ledger.reset, Reset(), "tick-reset"), (ledger.step, Step(), "tick-step")):
        request, attachment, size = read_frame(name)
        show(command)
        ledger.apply(decoder.decode(request.tick, attachment, size))
    assert [table.episodes.requests().tolist() for table in ledger.agents] == [[0, 1, 4], [1]]

"""A frame that is posted arrives once and in its turn, whatever the reader was doing."""

import random
import socket
import struct
import subprocess
import sys
import time

import pytest

from bridge import errors
from bridge.transport import byte_stream, mailbox
from bridge.transport.link import LinkClosedError
from bridge.transport.mailbox import MAILBOX_BYTES, NOTICE, Mailboxes
from bridge.transport.shared_memory import SharedMemory
from bridge.transport.socket_link import SocketLink
from bridge.transport.watcher import Watcher

pytestmark = pytest.mark.skipif(not mailbox.IS_SUPPORTED, reason="mailboxes need x86-64 Linux")


def frame(message):
    return struct.pack("<II", len(message), 0) + message


class Pair:
    """A link that reads, and the other end's socket and mailboxes."""

    def __init__(self, sockets):
        near, self.socket = sockets
        memory, offer = SharedMemory.create(2**17)
        other = SharedMemory.attach(offer)
        self.reader = SocketLink(near, "", 2**18, None, memory)
        self.writer = SocketLink(self.socket, "", 2**18, None, other)
        self.readers_boxes = memory.mailboxes
        self.writers_boxes = other.mailboxes

    def messages(self):
        found = [self.reader.receive(0) for _ in range(8)]
        return [message for message, _ in filter(None, found)]


@pytest.fixture
def pair():
    pair = Pair(socket.socketpair())
    yield pair
    pair.reader.close()
    pair.writer.close()


def test_the_words_of_a_head_are_where_the_protocol_says_and_leave_those_of_the_first_release_alone():
    own, other = bytearray(MAILBOX_BYTES), bytearray(MAILBOX_BYTES)
    boxes = Mailboxes(memoryview(own), memoryview(other))
    other[:68] = struct.pack("<8Q", 4, 4, 0, 0, 0, 0, 0, 0) + b"copy"
    assert (boxes.take(), boxes.hand_over(1, b"first")) == (None, b"first")

    other[:69] = struct.pack("<8Q", 0, 0, 7, 7, 5, 3, 0, 0) + b"abcde"
    boxes.want(6)
    assert (boxes.take(), boxes.take(), boxes.hand_over(7, b"wxyz")) == (b"abc", None, b"")
    assert own[:68] == struct.pack("<8Q", 0, 0, 6, 5, 7, 4, 0, 0) + b"wxyz"


@pytest.mark.parametrize(("size", "is_posted"), [(MAILBOX_BYTES - 72, True), (MAILBOX_BYTES - 71, False)])
def test_a_reader_that_wanted_a_frame_and_went_to_sleep_is_woken_and_gets_all_in_order(pair, size, is_posted):
    messages = [b"a" * size, b"second", b"c" * 60_000]
    pair.readers_boxes.want(1)
    pair.writer.send(messages[0], [], 0)
    watcher = Watcher()
    assert watcher.wait([pair.reader], 30) == [pair.reader]
    watcher.close()
    for message in messages[1:]:
        pair.writer.send(message, [], 0)
    assert pair.readers_boxes.has_had_posts == is_posted
    assert pair.messages() == messages


def test_a_frame_is_not_posted_ahead_of_one_on_the_socket(pair):
    pair.writer.send(b"first", [], 0)
    pair.readers_boxes.want(1)
    pair.writer.send(b"second", [], 0)
    assert not pair.readers_boxes.has_had_posts
    assert pair.messages() == [b"first", b"second"]


@pytest.mark.parametrize("cut", range(9))
def test_a_frame_that_was_taken_before_its_notice_came_arrives_once(pair, cut):
    pair.readers_boxes.want(1)
    assert pair.writers_boxes.hand_over(1, frame(b"first")) == NOTICE
    pair.reader.may_spin = True
    assert pair.reader.receive(0.1) == (b"first", b"")
    pair.socket.sendall(NOTICE[:cut])
    assert pair.messages() == []
    pair.socket.sendall(NOTICE[cut:] + frame(b"second"))
    assert pair.messages() == [b"second"]


@pytest.mark.parametrize("notices", [1, 2])
def test_spare_notices_do_not_hide_that_the_other_end_has_gone(pair, notices):
    pair.reader.may_spin = True
    for number in range(1, notices + 1):
        pair.readers_boxes.want(number)
        pair.writers_boxes.hand_over(number, frame(b"taken"))
        assert pair.reader.receive(0.1) == (b"taken", b"")
    pair.socket.sendall(NOTICE * notices)
    pair.writer.close()
    with pytest.raises(LinkClosedError):
        pair.reader.receive(0)


def test_a_spin_asks_for_the_next_frame_however_the_earlier_ones_came_and_only_while_it_lasts(pair, monkeypatch):
    for message in (b"one", b"two"):
        pair.writer.send(message, [], 0)
    assert pair.messages() == [b"one", b"two"]
    asked = []
    monkeypatch.setattr(pair.readers_boxes, "want", asked.append)
    pair.reader.may_spin = True
    assert pair.reader.receive(0.001) is None
    assert asked == [3, 0]


def test_a_notice_from_an_end_that_never_posted_is_refused(pair):
    pair.socket.sendall(NOTICE)
    with pytest.raises(errors.LimitError, match="past the limit"):
        pair.reader.receive(0)


def exchange(link, speaks_first):
    """Both ends draw the same bursts of frames and pauses, and check what they get."""
    dice = random.Random(0)
    link.may_spin = True
    for turn in range(3000):
        sizes = [dice.choice([0, 1, 50, 50, 9000, 20_000]) for _ in range(dice.choice([1, 1, 1, 3]))]
        frames = [(dice.randbytes(size), dice.randbytes(dice.choice([0, 100]))) for size in sizes]
        frames[-1] = (frames[-1][0], dice.randbytes(dice.choice([1, 50_000])))
        # Around the moment at which a reader stops spinning.
        pause_end = time.perf_counter() + dice.choice([0, 0, 1]) * dice.uniform(0.8, 1.1) * byte_stream.SPIN_SECONDS
        for message, attachment in frames:
            if (turn % 2 == 0) == speaks_first:
                while time.perf_counter() < pause_end:
                    pass
                link.send(message, [attachment], len(attachment))
                continue
            while (found := link.receive(0.1)) is None:
                pass
            assert found == (message, attachment)


def test_two_processes_get_every_frame_once_and_in_order():
    memory, offer = SharedMemory.create(2**17)
    near, far = socket.socketpair()
    command = [sys.executable, "-m", __name__, str(far.fileno()), offer.hex()]
    with near, subprocess.Popen(command, pass_fds=[far.fileno()]) as other:
        far.close()
        link = SocketLink(near, "", 2**18, None, memory)
        try:
            exchange(link, speaks_first=True)
        finally:
            link.close()
    assert other.returncode == 0
    assert memory.mailboxes.has_had_posts


if __name__ == "__main__":
    attached = SharedMemory.attach(bytes.fromhex(sys.argv[2]))
    exchange(SocketLink(socket.socket(fileno=int(sys.argv[1])), "", 2**18, None, attached), speaks_first=False)

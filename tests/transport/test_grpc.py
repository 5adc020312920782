"""The gRPC lane's own reads and writes, which go through a layer of grpcio that has no promise of stability."""

import queue
import threading
import types

import pytest

from bridge import errors
from bridge.transport.address import Address
from bridge.transport.grpc.dialler import GrpcClientLink
from bridge.transport.grpc.library import METHOD, grpc
from bridge.transport.grpc.listener import GrpcListener
from bridge.transport.link import DialSettings, LinkClosedError, ListenSettings
from tests.support.running import wait_until


@pytest.fixture
def listening():
    links = queue.SimpleQueue()
    settings = ListenSettings("", None, 2**26, 4, 10, None)
    listener = GrpcListener(Address("127.0.0.1", 0), settings, types.SimpleNamespace(greet=links.put))
    yield listener.address, lambda: links.get(timeout=60)
    listener.close()


@pytest.fixture(params=["client", "server"])
def ends(request, listening):
    """A sender and a receiver."""
    address, accept = listening
    client = GrpcClientLink(address, DialSettings())
    server = accept()
    yield (client, server) if request.param == "client" else (server, client)
    client.close()


def next_frame(link):
    return wait_until(lambda: link.receive(0.1))


def lane_threads():
    return {thread for thread in threading.enumerate() if thread.name == "envbridge-grpc"}


def test_frames_sent_just_before_closing_all_arrive_in_order(ends):
    sender, receiver = ends
    frames = [(b"", b"a" * 300_000), (b"second", b""), (b"third", b"c")]
    for message, attachment in frames:
        sender.send(message, [attachment], len(attachment))
    sender.close()
    assert [next_frame(receiver) for _ in frames] == frames
    with pytest.raises(LinkClosedError, match="was closed"):
        next_frame(receiver)


def test_a_flood_ends_the_link(ends):
    sender, receiver = ends
    with pytest.raises(LinkClosedError):
        wait_until(lambda: sender.send(b"more", (), 0))
    with pytest.raises(errors.ProtocolError, match="nothing asked for"):
        wait_until(lambda: receiver.receive(0.1) and None)


def test_a_closed_link_leaves_no_thread(listening):
    address, accept = listening
    before = lane_threads()
    client = GrpcClientLink(address, DialSettings())
    accept().close()
    client.close()
    wait_until(lambda: lane_threads() <= before, "the threads to end")


def test_a_peer_that_never_reads_cannot_hold_a_closed_call(listening):
    address, accept = listening
    requests = queue.SimpleQueue()
    with grpc.insecure_channel(str(address), [("grpc.enable_http_proxy", 0)]) as channel:
        before = lane_threads()
        call = channel.stream_stream(METHOD)(iter(requests.get, None))
        link = accept()
        link.send(b"", [bytes(2**25)], 2**25)
        link.close()
        wait_until(lambda: lane_threads() <= before, "the call's thread to end")
        call.cancel()
        requests.put(None)

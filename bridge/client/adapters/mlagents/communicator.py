"""The gRPC server that the game calls. Each call brings a message, and is held until there is an answer."""

import contextlib
import queue
import threading
from collections.abc import Iterator
from typing import Any

from google.protobuf.message import DecodeError

from bridge.client.adapters.game_process import GameProcess
from bridge.errors import ListenError, ProtocolError, printable
from bridge.protocol.generated import mlagents_pb2 as pb
from bridge.protocol.limits import Limits
from bridge.transport.address import Address
from bridge.transport.grpc.library import grpc
from bridge.transport.grpc.listener import DaemonThreads
from bridge.transport.tcp import listen

MAX_MESSAGE_BYTES = Limits().max_frame_bytes

_METHOD = "/communicator_objects.UnityToExternalProto/Exchange"
_HOST = "127.0.0.1"
_GO_ON = 200
_QUIT = pb.TrainerMessage(header=pb.Header(status=400)).SerializeToString()
_STOP_GRACE = 0.5


class Communicator(grpc.GenericRpcHandler):
    """Listens on loopback only, since the protocol has neither a token nor TLS. Port 0 picks a free one."""

    def __init__(self, port: int) -> None:
        # A message; or a text, which says why none will come.
        self._received: queue.SimpleQueue[bytes | str] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._has_met_game = False
        options = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES)]
        self._server = grpc.server(DaemonThreads(), [self], options=options)
        try:
            self.port = self._server.add_insecure_port(f"{_HOST}:{port}")
        except RuntimeError:
            # gRPC does not say why, and a plain socket does.
            listen(Address(_HOST, port), "ML-Agents").close()
            raise ListenError(f"cannot listen on {_HOST}:{port} for the game") from None
        self._server.start()

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        """The handler of a call. Any other method is an error, unless the game has already been met."""
        if handler_call_details.method == _METHOD:
            self._has_met_game = True
            # On the wire a stream of one is a unary call. But gRPC runs this even for a message that it refuses.
            return grpc.stream_unary_rpc_method_handler(self._hold_call)
        if not self._has_met_game:
            method = printable(handler_call_details.method[:200])
            self._received.put(f"the program called {method}, so it does not speak ML-Agents' API 1")
        return None

    def _hold_call(self, requests: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        message = None
        with contextlib.suppress(grpc.RpcError):
            message = next(requests, None)
        if message is None:
            self._received.put(f"the game's message was past {MAX_MESSAGE_BYTES:,} bytes, or its connection broke")
            return _QUIT
        is_answered = threading.Event()

        def note_end() -> None:
            if not is_answered.is_set():
                self._received.put("the game's connection broke")

        context.add_callback(note_end)
        self._received.put(message)
        answer = self._answers.get()
        is_answered.set()
        if answer is _QUIT:
            # For any other call that waits.
            self._answers.put(_QUIT)
        return answer

    def receive(self, process: GameProcess, waits: Iterator[float]) -> pb.Output:
        """The game's next message, which must be answered. `waits` come from `process.waiting`."""
        received: bytes | str = ""
        for wait in waits:
            with contextlib.suppress(queue.Empty):
                received = self._received.get(timeout=wait)
                break
        if isinstance(received, str):
            raise process.lost(received)
        try:
            message = pb.GameMessage.FromString(received)
        except DecodeError:
            raise ProtocolError("the game sent a malformed message, which is not of ML-Agents' protocol") from None
        if message.HasField("header") and message.header.status != _GO_ON:
            self._answers.put(_QUIT)
            raise process.lost("the game quit")
        return message.output

    def answer(self, message: pb.TrainerMessage) -> None:
        """Let the call that is being held return."""
        message.header.status = _GO_ON
        self._answers.put(message.SerializeToString())

    def close(self) -> None:
        """Tell the game to quit, and stop listening."""
        self._answers.put(_QUIT)
        self._server.stop(_STOP_GRACE).wait(2 * _STOP_GRACE)

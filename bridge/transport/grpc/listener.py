"""The server's end of the gRPC lane, with the standard health and reflection services."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any
from urllib.parse import unquote

from bridge.errors import BridgeError, ListenError
from bridge.transport.address import Address
from bridge.transport.grpc.library import METHOD, SERVICE, grpc, keepalive_options
from bridge.transport.grpc.link import CLOSED, FLUSH_SECONDS, CallLink, OnDone
from bridge.transport.link import MAX_HANDSHAKES, Greeter, LinkClosedError, ListenSettings
from bridge.transport.security import WRONG_TOKEN, read_pem, token_matches
from bridge.transport.tcp import check_loopback_is_free, listen

# Room for the attachment's own tag and length.
_FRAME_OVERHEAD = 8
_STOP_GRACE = 0.2


class GrpcListener(grpc.GenericRpcHandler):
    """Serves each stream as a link, and greets it on the thread that gRPC gives it."""

    def __init__(self, address: Address, settings: ListenSettings, greeter: Greeter) -> None:
        self._settings = settings
        self._greeter = greeter
        check_loopback_is_free(address, "gRPC")
        options = [
            ("grpc.so_reuseport", 0),
            ("grpc.max_receive_message_length", settings.max_frame_bytes + _FRAME_OVERHEAD),
            ("grpc.http2.min_ping_interval_without_data_ms", 100),
            ("grpc.http2.max_ping_strikes", 0),
            *keepalive_options(settings.keepalive),
        ]
        if settings.hello_timeout is not None:
            options.append(("grpc.server_handshake_timeout_ms", int(settings.hello_timeout * 1000)))
        self._server = grpc.server(
            DaemonThreads(),
            [self],
            options=options,
            maximum_concurrent_rpcs=settings.max_connections + MAX_HANDSHAKES,
        )
        self._add_standard_services()
        self.address = Address(address.host, self._bind(address))
        self._server.start()

    def _add_standard_services(self) -> None:
        # Imported here because they load gRPC, which must first see the settings in library.py.
        from grpc_health.v1 import health, health_pb2, health_pb2_grpc
        from grpc_reflection.v1alpha import reflection

        checker = health.HealthServicer()
        checker.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(checker, self._server)
        names = [SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self._server)

    def _bind(self, address: Address) -> int:
        tls = self._settings.tls
        try:
            if tls is None:
                return self._server.add_insecure_port(str(address))
            identity = (read_pem(tls.key), read_pem(tls.certificate))
            return self._server.add_secure_port(str(address), grpc.ssl_server_credentials([identity]))
        except RuntimeError:
            # gRPC does not say why. If the address is at fault, a plain socket raises an error that does.
            listen(address, "gRPC").close()
        if tls is None:
            raise ListenError(f"cannot listen on {address} for the gRPC lane, though the port is free")
        raise tls.unusable("gRPC does not accept them. It needs an RSA key, or an elliptic one on a NIST curve")

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        """The handler of a call, if it is for the bridge's one method."""
        if handler_call_details.method != METHOD:
            return None
        return grpc.stream_stream_rpc_method_handler(self._exchange)

    def _exchange(self, requests: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        """Holds the call open while its link lasts. The link reads and writes, so neither iterator is used."""
        peer = unquote(context.peer()).partition(":")[2]
        authorization = str(dict(context.invocation_metadata()).get("authorization", ""))
        if not token_matches(self._settings.token, authorization.removeprefix("Bearer ").encode()):
            self._greeter.note_refused(peer, WRONG_TOKEN)
            context.abort(grpc.StatusCode.UNAUTHENTICATED, WRONG_TOKEN)
        link = _ServerLink(peer, context, self._settings.max_frame_bytes)
        self._greeter.greet(link)
        link.wait_for_end()
        return iter(())

    def close(self) -> None:
        """Stop listening, and end every call."""
        self._server.stop(_STOP_GRACE).wait(1)


class _ServerLink(CallLink):
    def __init__(self, peer: str, context: Any, max_frame_bytes: int) -> None:
        super().__init__(peer)
        self._context = context
        self._call = context._rpc_event.call
        self._max_frame_bytes = max_frame_bytes
        self._has_ended = threading.Event()
        self._is_flushed = threading.Event()
        # A server that stops may not report the read that it cut short.
        context.add_callback(lambda: self._after_last_read(is_broken=True))
        context.send_initial_metadata(())
        self._read_next()

    def _start(self, operation: Any, on_done: OnDone) -> None:
        def tag(event: Any) -> tuple[None, tuple[()]]:
            on_done(event)
            # grpcio's server asks each tag for the call that it finished, and for callbacks to run.
            return None, ()

        call = self._call
        if call is not None:
            call.start_server_batch((operation,), tag)

    def _after_last_read(self, *, is_broken: bool) -> None:
        # gRPC tells only the client which of the two it was.
        broke = f"the connection broke, or a frame was past {self._max_frame_bytes:,} bytes"
        self._end(LinkClosedError(broke if is_broken else CLOSED))

    def _after_last_write(self) -> None:
        self._is_flushed.set()

    def _end(self, failure: BridgeError) -> None:
        super()._end(failure)
        self._has_ended.set()

    def wait_for_end(self) -> None:
        """Return when the link has ended and its last frames are out, and let go of the call."""
        self._has_ended.wait()
        # A peer that does not read must not hold the call, and its frames, for ever.
        if not self._is_flushed.wait(FLUSH_SECONDS):
            self._context.cancel()
        self._context = None
        self._call = None


class DaemonThreads(ThreadPoolExecutor):
    """A thread for each call. The stock pool joins its threads at exit, and a stream's never returns."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Run the function on a new thread."""
        future: Future[Any] = Future()

        def run() -> None:
            try:
                future.set_result(function(*args, **kwargs))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run, name="envbridge-grpc", daemon=True).start()
        return future

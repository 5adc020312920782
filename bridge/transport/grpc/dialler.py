"""The simulator's end of the gRPC lane."""

import ssl
import threading
from typing import Any

from bridge.errors import BridgeError, RefusedError, printable
from bridge.transport.address import Address
from bridge.transport.grpc.library import METHOD, cygrpc, grpc, keepalive_options
from bridge.transport.grpc.link import CLOSED, FLUSH_SECONDS, NO_FLAGS, CallLink, OnDone
from bridge.transport.link import DialSettings, LinkClosedError
from bridge.transport.security import read_pem

# Dialling again would get the same answer.
_FINAL_CODES = (
    cygrpc.StatusCode.unauthenticated,
    cygrpc.StatusCode.resource_exhausted,
    cygrpc.StatusCode.unimplemented,
)
# gRPC reports a certificate that fails as a server that is unavailable, so only its words tell them apart.
_UNTRUSTED_SIGNS = ("CERTIFICATE_VERIFY_FAILED", "is not in peer certificate", "Hostname Verification")


class GrpcClientLink(CallLink):
    """Dials when it is made. A failure to connect comes from the first `receive`."""

    def __init__(self, address: Address, settings: DialSettings) -> None:
        super().__init__(str(address))
        self._channel = _open_channel(address, settings)
        self._core_channel = self._channel._channel  # type: ignore[attr-defined]
        self._status: Any = None
        metadata = (("authorization", f"Bearer {settings.token}"),) if settings.token else ()
        opening = [
            ([cygrpc.SendInitialMetadataOperation(metadata, NO_FLAGS)], _ignore),
            ([cygrpc.ReceiveInitialMetadataOperation(NO_FLAGS)], _ignore),
            ([cygrpc.ReceiveStatusOnClientOperation(NO_FLAGS)], self._on_status),
        ]
        # The arguments that are None are the host, the deadline and the call's own credentials.
        self._call = self._core_channel.integrated_call(
            cygrpc.PropagationConstants.GRPC_PROPAGATE_DEFAULTS, METHOD.encode(), None, None, metadata, None, opening
        )
        self._under_way = len(opening)
        self._counting = threading.Lock()
        self._read_next()
        self._poller = threading.Thread(target=self._poll, name="envbridge-grpc", daemon=True)
        self._poller.start()

    def _start(self, operation: Any, on_done: OnDone) -> None:
        with self._counting:
            # Counted first, so that Ctrl-C here cannot make the poller leave while operations are under way.
            self._under_way += 1
            if not self._call.operate((operation,), on_done):
                self._under_way -= 1

    def _poll(self) -> None:
        next_event = self._core_channel.next_call_event
        while True:
            event = next_event()
            event.tag(event)
            with self._counting:
                self._under_way -= 1
                if not self._under_way:
                    break
        self._end(self._explain())
        self._channel.close()

    def _on_status(self, event: Any) -> None:
        self._status = event.batch_operations[0]

    def _after_last_read(self, *, is_broken: bool) -> None:
        """The status follows, and says why."""

    def _after_last_write(self) -> None:
        self._start(cygrpc.SendCloseFromClientOperation(NO_FLAGS), _ignore)

    def _explain(self) -> BridgeError:
        details = printable(self._status.details() or CLOSED)
        if self._status.code() in _FINAL_CODES:
            return RefusedError(f"the server refused this simulator: {details}")
        if any(sign in details for sign in _UNTRUSTED_SIGNS):
            return RefusedError(f"the certificate of {self.peer} is not trusted: {details}")
        return LinkClosedError(details)

    def close(self) -> None:
        """See Link.close."""
        super().close()
        # The server ends the call once it has read the last frame, such as a goodbye.
        self._poller.join(FLUSH_SECONDS)
        self._call.cancel(cygrpc.StatusCode.cancelled, CLOSED)


def _ignore(event: Any) -> None:
    """For an operation whose failure the call's status reports."""


def _open_channel(address: Address, settings: DialSettings) -> grpc.Channel:
    options: list[tuple[str, Any]] = [
        ("grpc.enable_http_proxy", int(settings.use_proxy)),
        ("grpc.max_receive_message_length", -1),
        # Retries would keep a copy of the stream, and a shared pool would remember an earlier dial's failure.
        ("grpc.enable_retries", 0),
        ("grpc.use_local_subchannel_pool", 1),
        *keepalive_options(settings.keepalive),
    ]
    trust = settings.trust
    if trust is None:
        return grpc.insecure_channel(str(address), options)
    if trust.name:
        options.append(("grpc.ssl_target_name_override", trust.name))
    # Made in either case, because it names a file that cannot be used, and gRPC would not.
    context = trust.client_context()
    if trust.ca:
        roots = read_pem(trust.ca)
    else:
        roots = "".join(map(ssl.DER_cert_to_PEM_cert, context.get_ca_certs(binary_form=True))).encode()
    return grpc.secure_channel(str(address), grpc.ssl_channel_credentials(roots or None), options)

"""The simulator's end of the gRPC lane."""

import ssl
import threading
from typing import Any

from bridge.errors import BridgeError, RefusedError, printable
from bridge.transport.address import Address
from bridge.transport.grpc.link import METHOD, QueueLink, grpc, keepalive_options
from bridge.transport.link import DialSettings, LinkClosedError
from bridge.transport.security import read_pem

_FLUSH_SECONDS = 0.5
_FINAL_CODES = (
    grpc.StatusCode.UNAUTHENTICATED,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.UNIMPLEMENTED,
)
_UNTRUSTED_SIGNS = ("CERTIFICATE_VERIFY_FAILED", "is not in peer certificate", "Hostname Verification")


class GrpcClientLink(QueueLink):
    """Dials when it is made. A failure to connect comes from the first `receive`."""

    def __init__(self, address: Address, settings: DialSettings) -> None:
        super().__init__(str(address))
        self._channel = _open_channel(address, settings)
        metadata = (("authorization", f"Bearer {settings.token}"),) if settings.token else ()
        exchange: Any = self._channel.stream_stream(METHOD, response_deserializer=self.accept)
        replies = exchange(self.outgoing(), metadata=metadata)
        self._reader = threading.Thread(target=self.pump, args=(replies,), name="envbridge-read", daemon=True)
        self._reader.start()

    def _explain(self, error: grpc.RpcError) -> BridgeError:
        details = printable(error.details() or "")
        if error.code() in _FINAL_CODES:
            return RefusedError(f"the server refused this simulator: {details}")
        if any(sign in details for sign in _UNTRUSTED_SIGNS):
            return RefusedError(f"the certificate of {self.peer} is not trusted: {details}")
        return LinkClosedError(details)

    def close(self) -> None:
        super().close()
        # The server ends the call once it has read the last frame, such as a goodbye.
        self._reader.join(_FLUSH_SECONDS)
        self._channel.close()


def _open_channel(address: Address, settings: DialSettings) -> grpc.Channel:
    options: list[tuple[str, Any]] = [
        ("grpc.enable_http_proxy", int(settings.use_proxy)),
        ("grpc.max_receive_message_length", -1),
        # Retries would keep a copy of the stream, and a shared pool would remember an earlier dial's failure.
        ("grpc.enable_retries", 0),
        ("grpc.use_local_subchannel_pool", 1),
        *keepalive_options(settings.keepalive),
    ]
    if (trust := settings.trust) is None:
        return grpc.insecure_channel(str(address), options)
    if trust.name:
        options.append(("grpc.ssl_target_name_override", trust.name))
    system = trust.client_context().get_ca_certs(binary_form=True)
    roots = read_pem(trust.ca) if trust.ca else "".join(map(ssl.DER_cert_to_PEM_cert, system)).encode()
    return grpc.secure_channel(str(address), grpc.ssl_channel_credentials(roots or None), options)

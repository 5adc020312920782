"""Tokens and TLS settings, for both lanes."""

import hmac
import os
import ssl
from dataclasses import dataclass

from bridge.errors import UsageError

MAX_TOKEN_LENGTH = 1024
WRONG_TOKEN = "the token is missing or wrong; give the simulator the server's token in ENVBRIDGE_TOKEN"


@dataclass(frozen=True)
class Tls:
    """A server's TLS identity, as PEM files.

    Args:
        certificate: The certificate, followed by any intermediate ones.
        key: Its private key, with no passphrase.
        ca: What launched simulators are told to trust. The default is the certificate itself.
        name: The name that launched simulators check, if the certificate is not for the address they dial.
    """

    certificate: str | os.PathLike[str]
    key: str | os.PathLike[str]
    ca: str | os.PathLike[str] | None = None
    name: str | None = None

    def server_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            # Without a password, OpenSSL would wait for one on the terminal.
            context.load_cert_chain(self.certificate, self.key, password="")
        except OSError as error:
            raise UsageError(
                f"cannot use the TLS certificate {self.certificate} with the key {self.key}: {error}"
            ) from None
        return context


@dataclass(frozen=True)
class Trust:
    """What a client accepts: certificates signed by `ca` (None: the system's), for `name` (None: the host)."""

    ca: str | os.PathLike[str] | None = None
    name: str | None = None

    def client_context(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cafile=self.ca)
        except OSError as error:
            raise UsageError(f"cannot read the TLS certificates in {self.ca}: {error}") from None


def check_token(token: str | None) -> str:
    """A token that both lanes can carry; "" for none."""
    token = (token or "").strip()
    if len(token) > MAX_TOKEN_LENGTH or not (token.isascii() and token.isprintable()):
        raise UsageError(f"a token must be at most {MAX_TOKEN_LENGTH} printable ASCII characters")
    return token


def token_matches(expected: str, given: bytes) -> bool:
    return not expected or hmac.compare_digest(expected.encode(), given)

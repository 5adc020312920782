"""Tokens and TLS settings, for both lanes."""

import contextlib
import hmac
import os
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bridge.errors import UsageError

MAX_TOKEN_LENGTH = 1024
WRONG_TOKEN = "the token is missing or wrong; give the simulator the server's token in ENVBRIDGE_TOKEN"


@dataclass(frozen=True)
class Trust:
    """What a client accepts: certificates in or under `ca` (None: the system's), for `name` (None: the host)."""

    ca: str | os.PathLike[str] | None = None
    name: str | None = None

    def client_context(self) -> ssl.SSLContext:
        """The settings for a client's socket."""
        try:
            context = ssl.create_default_context(cafile=self.ca)
        except OSError as error:
            raise UsageError(f"cannot read the TLS certificates in {self.ca}: {error}") from None
        # As in gRPC, a certificate in the file is trusted even if its issuer is not there.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        return context


@dataclass(frozen=True)
class Tls:
    """A server's TLS identity, as PEM files.

    Args:
        certificate: The certificate, followed by any intermediate ones.
        key: Its private key, with no passphrase.
        ca: What launched simulators are told to trust. The default is the certificate itself.
        name: The name that launched simulators check. The default is one that the certificate is for.
    """

    certificate: str | os.PathLike[str]
    key: str | os.PathLike[str]
    ca: str | os.PathLike[str] | None = None
    name: str | None = None

    def server_context(self) -> ssl.SSLContext:
        """The settings for the server's sockets."""
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            # Without a password, OpenSSL would wait for one on the terminal.
            context.load_cert_chain(self.certificate, self.key, password="")
        except OSError as error:
            raise self.unusable(f"{error}. Both must be PEM files, and the key must have no passphrase") from None
        return context

    def unusable(self, cause: str) -> UsageError:
        """The error for files that a lane cannot serve with."""
        return UsageError(f"cannot use the TLS certificate {self.certificate} with the key {self.key}: {cause}")

    def launched_trust(self) -> Trust:
        """What to tell launched simulators, which dial a numeric address that the certificate seldom names.

        It is tried here first, so that a mistake is one UsageError and not a crash in each simulator.
        """
        ca = os.path.abspath(self.ca or self.certificate)
        name = self.name or _first_name(self._present_to(Trust(ca)))
        if name is None:
            raise self.unusable("it names no host, so a simulator cannot check it")
        trust = Trust(ca, name)
        self._present_to(trust)
        return trust

    def _present_to(self, trust: Trust) -> dict[str, Any]:
        """Shake hands in memory, and return the certificate as the client read it."""
        context = trust.client_context()
        context.check_hostname = trust.name is not None
        to_client = ssl.MemoryBIO()
        to_server = ssl.MemoryBIO()
        server = self.server_context().wrap_bio(to_server, to_client, server_side=True)
        try:
            client = context.wrap_bio(to_client, to_server, server_hostname=trust.name)
            # TLS 1.2 takes the most turns.
            for end in (client, server, client, server, client):
                with contextlib.suppress(ssl.SSLWantReadError):
                    end.do_handshake()
        except (ssl.SSLError, ValueError) as error:
            cause = getattr(error, "verify_message", error)
            raise UsageError(
                f"launched simulators that trust {trust.ca} would refuse the certificate {self.certificate}: {cause}"
            ) from None
        return client.getpeercert() or {}


def _first_name(certificate: dict[str, Any]) -> str | None:
    """A host that a certificate is for."""
    alternatives = certificate.get("subjectAltName", ())
    names = [value.replace("*", "launched") for kind, value in alternatives if kind == "DNS"]
    names += [value for kind, value in alternatives if kind == "IP Address"]
    names += [value for part in certificate["subject"] for kind, value in part if kind == "commonName"]
    return names[0] if names else None


def read_pem(path: str | os.PathLike[str]) -> bytes:
    """A PEM file for gRPC, which unlike OpenSSL stumbles over a byte order mark."""
    return Path(path).read_text("utf-8-sig", errors="replace").encode()


def check_token(token: str | None) -> str:
    """A token that both lanes can carry; "" for none."""
    token = (token or "").strip()
    if len(token) > MAX_TOKEN_LENGTH or not (token.isascii() and token.isprintable()):
        raise UsageError(f"a token must be at most {MAX_TOKEN_LENGTH} printable ASCII characters")
    return token


def token_matches(expected: str, given: bytes) -> bool:
    """Whether a peer may come in. It takes the same time however much of the token is right."""
    return not expected or hmac.compare_digest(expected.encode(), given)

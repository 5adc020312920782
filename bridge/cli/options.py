"""Options that several commands share."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bridge.errors import UsageError


def pairs(items: Sequence[str] | None, flag: str) -> dict[str, str]:
    """NAME=VALUE options as a dict."""
    found = {}
    for item in items or ():
        name, equals, value = item.partition("=")
        if not (name.strip() and equals):
            raise UsageError(f"{flag} takes NAME=VALUE, not {item!r}")
        found[name.strip()] = value.strip()
    return found


def plain_value(text: str) -> Any:
    """A value as JSON or Python writes it (3, 0.5, true, False, [1, 2]); anything else is text."""
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text


Listen = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="HOST:PORT to listen on. Default: a free port with --launch, else 127.0.0.1:9630."),
]
Launch = Annotated[str | None, Option(metavar="COMMAND", help="A command that starts one simulator.")]
Simulators = Annotated[int, Option(min=1, help="How many simulators to launch or wait for.")]
TlsCertificate = Annotated[Path | None, Option("--tls-cert", help="Use TLS, with this PEM certificate.")]
TlsKey = Annotated[Path | None, Option("--tls-key", help="The certificate's private key.")]
TlsCa = Annotated[
    Path | None, Option("--tls-ca", help="The PEM file that launched simulators trust. Default: the certificate.")
]
TlsName = Annotated[
    str | None, Option("--tls-name", help="The name that launched simulators check. Default: one in the certificate.")
]
Insecure = Annotated[bool, Option("--insecure", help="Listen beyond loopback with no ENVBRIDGE_TOKEN.")]
ConnectTimeout = Annotated[float, Option(min=0, help="Seconds to wait for simulators; 0 for no deadline.")]
StepTimeout = Annotated[float, Option(min=0, help="Seconds to wait for a step; 0 for no deadlines (debuggers).")]
Record = Annotated[Path | None, Option(metavar="FILE", help="Write every command and tick to this new MCAP file.")]
Prometheus = Annotated[
    str | None, Option(metavar="[HOST:]PORT", help="Serve statistics for Prometheus. The host defaults to 127.0.0.1.")
]


def server_options(
    tls_certificate: Path | None,
    tls_key: Path | None,
    tls_ca: Path | None,
    tls_name: str | None,
    insecure: bool,
    connect_timeout: float,
    step_timeout: float,
    record: Path | None = None,
    prometheus: str | None = None,
) -> dict[str, Any]:
    """`Server`'s arguments for a command that listens. The token stays off the command line, where others see it."""
    from bridge.transport.address import TOKEN_VARIABLE
    from bridge.transport.security import Tls

    if (tls_certificate is None) != (tls_key is None):
        raise UsageError("--tls-cert and --tls-key go together")
    if tls_certificate is None and (tls_ca or tls_name):
        raise UsageError("--tls-ca and --tls-name need --tls-cert and --tls-key")
    options: dict[str, Any] = {
        "tls": Tls(tls_certificate, tls_key, tls_ca, tls_name) if tls_certificate and tls_key else None,
        "insecure": insecure,
        "connect_timeout": connect_timeout or None,
        "step_timeout": step_timeout or None,
        "reset_timeout": 2 * step_timeout or None,
        "record": record,
        "prometheus": prometheus,
    }
    token = os.environ.get(TOKEN_VARIABLE)
    return {**options, "token": token} if token else options

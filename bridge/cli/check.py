"""`envbridge check`."""

import contextlib
import json
import sys
from typing import Annotated

from typer import Exit, Option

from bridge.cli import options


def command(
    launch: options.Launch = None,
    listen: options.Listen = None,
    steps: Annotated[int, Option(min=1, help="How long the main run of random play is.")] = 1000,
    seconds: Annotated[float, Option(help="Cut that run short after this many seconds.")] = 30.0,
    allow_hardware: Annotated[
        bool, Option("--allow-hardware", help="Send resets and random actions even to declared hardware.")
    ] = False,
    strict: Annotated[bool, Option("--strict", help="Exit with 1 for a warning too.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print the report as JSON.")] = False,
    connect_timeout: options.ConnectTimeout = 60.0,
    step_timeout: options.StepTimeout = 60.0,
    tls_certificate: options.TlsCertificate = None,
    tls_key: options.TlsKey = None,
    tls_ca: options.TlsCa = None,
    tls_name: options.TlsName = None,
    insecure: options.Insecure = False,
    record: options.Record = None,
) -> None:
    """Check that a simulator, in any language, keeps the protocol. Exits with 1 if a check fails."""
    from bridge.cli.progress import Meter
    from bridge.conformance import CHECK_NAMES, Report, Status, check
    from bridge.transport.address import DEFAULT_ADDRESS

    settings = options.server_options(
        tls_certificate, tls_key, tls_ca, tls_name, insecure, connect_timeout, step_timeout, record
    )
    if launch is None:
        print(f"Waiting for a simulator on {listen or DEFAULT_ADDRESS}, or by tcp on the next port.", file=sys.stderr)
    with contextlib.ExitStack() as at_exit, Meter("Checking", len(CHECK_NAMES)) as meter:

        def print_at_exit(found: Report) -> None:
            at_exit.callback(print, json.dumps(found.as_dict(), indent=2) if as_json else found)

        report = check(
            launch=launch,
            listen=listen,
            steps=steps,
            seconds=seconds,
            allow_hardware=allow_hardware,
            on_check=lambda name: meter.show(CHECK_NAMES.index(name) + 1, name),
            on_report=print_at_exit,
            **settings,
        )
    raise Exit(0 if report.passed and not (strict and report.names(Status.WARN)) else 1)

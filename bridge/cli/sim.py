"""`envbridge sim`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bridge.cli.options import pairs, plain_value


def command(
    target: Annotated[
        str,
        Argument(
            help="gym:ID, pettingzoo:MODULE or ID, demo:NAME, mlagents:PROGRAM, godot-rl:PROGRAM, ros2:FILE.yaml "
            "or MODULE:FACTORY. With no PROGRAM, it waits for the editor.",
            show_default=False,
        ),
    ],
    connect: Annotated[str | None, Option(metavar="ADDRESS", help="HOST:PORT for gRPC, or tcp://HOST:PORT.")] = None,
    copies: Annotated[int, Option(min=1, help="How many copies this process holds.")] = 1,
    transport: Annotated[str, Option(help="auto, grpc, tcp or shm.")] = "auto",
    arg: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="An argument for the factory. An environment's is also a parameter."),
    ] = None,
    wrap: Annotated[
        list[str] | None, Option(metavar="MODULE:NAME", help="A wrapper for each copy. The first is innermost.")
    ] = None,
    expose: Annotated[
        list[str] | None, Option(metavar="NAME", help="A method or attribute that the trainer may reach.")
    ] = None,
    masks: Annotated[
        bool | None, Option("--masks/--no-masks", help="Whether a Gymnasium env has masks. Default: look for them.")
    ] = None,
    label: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="A label to be claimed by.")] = None,
    tls: Annotated[bool, Option("--tls", help="Use TLS, trusting the system's certificates.")] = False,
    tls_ca: Annotated[Path | None, Option(help="Use TLS, trusting the certificates in this PEM file.")] = None,
    tls_name: Annotated[str | None, Option(help="The name in the server's certificate.")] = None,
    connect_timeout: Annotated[float | None, Option(min=0, help="Give up dialling after these seconds.")] = None,
    compress: Annotated[bool, Option("--compress", help="Compress images, for a slow link.")] = False,
) -> None:
    """Run an environment, a game or a robot as a simulator. Its token comes from ENVBRIDGE_TOKEN."""
    from bridge.client import run
    from bridge.demos.catalogue import recipe_for

    arguments = {name: plain_value(value) for name, value in pairs(arg, "--arg").items()}
    run(
        recipe_for(target, copies, arguments, wrap or ()),
        connect,
        transport,
        tls=tls_ca or tls or None,
        tls_name=tls_name,
        labels=pairs(label, "--label"),
        connect_timeout=connect_timeout,
        compress=compress,
        expose=expose or (),
        masks=masks,
    )

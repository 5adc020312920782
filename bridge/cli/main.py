"""Puts the subcommands together, and turns errors into a message and an exit code."""

import logging
import sys
from typing import Annotated

import typer

import bridge
from bridge import advice
from bridge.cli import check, demo, eval, export, record, replay, sim, terminal, tournament, train
from bridge.cli.exit_codes import EXIT_INFRASTRUCTURE, EXIT_USAGE
from bridge.cli.plain_flags import Command, Group, flags_of_subcommand
from bridge.errors import BridgeError, UsageError, WriteError, printable

app = typer.Typer(
    cls=Group,
    help="Train and evaluate on external simulators.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
# Each command imports what it needs when it runs, so that a launched simulator starts quickly.
for _module in (demo, sim, train, eval, tournament, export, check, record, replay):
    app.command(_module.__name__.rpartition(".")[2], cls=Command)(_module.command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"envbridge {bridge.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show connections and the output of launched simulators.")
    ] = False,
) -> None:
    context.with_resource(advice.for_command(flags_of_subcommand(context)))
    logging.basicConfig(format="%(message)s")
    logging.getLogger("bridge").setLevel(logging.INFO if verbose else logging.WARNING)


def main() -> None:
    """The entry point."""
    terminal.escape_what_cannot_be_encoded()
    try:
        app(terminal.arguments(), prog_name="envbridge")
    except BridgeError as error:
        print(f"error: {error}", file=sys.stderr)
        is_misuse = isinstance(error, UsageError) and not isinstance(error, WriteError)
        sys.exit(EXIT_USAGE if is_misuse else EXIT_INFRASTRUCTURE)
    except OSError as error:
        # The system ran out of something, such as descriptors. Python's own exit code would read as a failed gate.
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(EXIT_INFRASTRUCTURE)

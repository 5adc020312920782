"""Typer's commands, with flags that show no type in the help."""

from typing import Any

from typer.core import TyperCommand, TyperGroup


def _without_types(parameters: list[Any]) -> list[Any]:
    for parameter in parameters:
        # Newer versions of Typer show "<bool>", as if the flag took a value.
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


class Command(TyperCommand):
    """A subcommand."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))


class Group(TyperGroup):
    """The program itself."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))


def flags_of_subcommand(context: Any) -> list[str]:
    """The flags of the subcommand that the program is about to run."""
    command = context.command.get_command(context, context.invoked_subcommand)
    return [flag for parameter in command.params for flag in parameter.opts]

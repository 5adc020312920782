"""Words a message's advice for its reader: with arguments in Python, and with flags in a command."""

import contextlib
import re
from collections.abc import Collection, Iterator

_MARKED = re.compile(r"`([^`]+)`")

# Arguments whose flag is not simply their own name.
_FLAGS = {
    "labels": "--label",
    "parameters": "--param",
    "policies": "--policy",
    "reset_timeout": "--step-timeout",
}

# None outside a command. It is not a ContextVar, since a command's other threads make messages too.
_command_flags: Collection[str] | None = None


@contextlib.contextmanager
def for_command(flags: Collection[str]) -> Iterator[None]:
    """While this lasts, advice names only these flags."""
    global _command_flags
    _command_flags = flags
    try:
        yield
    finally:
        _command_flags = None


def advice(text: str, otherwise: str = "") -> str:
    """Spell the settings that `text` marks with backticks, as in "; give `on_masked="pass"` or raise `steps`".

    Python's reader gets the text as it is. A command's gets "--on-masked pass" and "--steps", or `otherwise` if
    the command lacks one of them. Marking `bridge.Fleet` thus keeps a piece of advice to Python. Give this only
    fixed text, never a user's.
    """
    if _command_flags is None:
        return _MARKED.sub(r"\1", text)
    if any(_flag(setting) not in _command_flags for setting in _MARKED.findall(text)):
        return otherwise
    return _MARKED.sub(lambda found: _as_typed(found[1]), text)


def setting(name: str) -> str:
    """An argument that a message is about: its flag if the command has one, and otherwise its own name."""
    return advice(f"`{name}`", name)


def in_python(text: str, in_command: str) -> str:
    """For the few things that the two readers write in wholly different ways."""
    return text if _command_flags is None else in_command


def _flag(setting: str) -> str:
    name = setting.partition("=")[0].removeprefix("--")
    return _FLAGS.get(name, "--" + name.replace("_", "-"))


def _as_typed(setting: str) -> str:
    value = setting.partition("=")[2].strip('"')
    return _flag(setting) if value in ("", "True") else f"{_flag(setting)} {value}"

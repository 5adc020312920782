"""Keeps secrets out of reports and journals, which get shared. A secret is known by its name."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bridge.launching.commands import join_command

HIDDEN = "***"

_ALWAYS_SECRET = re.compile(r"secret|passw(or)?d|passphrase|credential|authorization")
# Only as the last word, so that max_tokens, token_file and key_count stay.
_SECRET_ENDING = re.compile(r"(token|apikey|(\b|_)(key|auth|pass|pwd|sig|signature|cookie|licen[cs]e))$")
_PLAIN_VALUE = re.compile(r"true|false|-?\d{1,3}(\.\d+)?", re.IGNORECASE)

_NAME = r"(?<![\w.-])(?P<name>[\w.-]+)"
_FLAG = r"(?<![\w.-])(?P<name>--?\w[\w.-]*)"
_VALUE = r"""(?P<value>"[^"]*"|'[^']*'|(?:(?:Bearer|Basic) +)?[^\s&'"]+)"""
# NAME=VALUE, "NAME": VALUE and --NAME VALUE. The value is only looked at, so that names inside it are found too.
_NAMED_VALUES = (
    re.compile(rf"""{_NAME}["']?(?:=|: *)(?={_VALUE})"""),
    re.compile(rf"{_FLAG} +(?={_VALUE})"),
)
_URL_USER = re.compile(r"(?<=://)[^/\s]+(?=@)")


@functools.lru_cache(maxsize=1024)
def _is_secret(name: str, value: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    if _ALWAYS_SECRET.search(words):
        return True
    # A game's has_key=true is a setting.
    return bool(_SECRET_ENDING.search(words)) and not _PLAIN_VALUE.fullmatch(value)


def hide_secrets(text: str, known: Iterable[str] = ()) -> str:
    """A text without the values of secret names, the user and password of a URL, or any of the `known` secrets."""
    for secret in known:
        text = text.replace(secret, HIDDEN)
    text = _URL_USER.sub(HIDDEN, text)
    for pattern in _NAMED_VALUES:
        parts = []
        kept_from = 0
        for match in pattern.finditer(text):
            if match.start() >= kept_from and _is_secret(match["name"], match["value"]):
                parts += [text[kept_from : match.start("value")], HIDDEN]
                kept_from = match.end("value")
        text = "".join(parts) + text[kept_from:]
    return text


def command_without_secrets(words: Sequence[str], known: Sequence[str] = ()) -> str:
    """A command as one would type it. Its words are taken one by one, since a secret may hold spaces or quotes."""
    shown = []
    for before, word in zip(["", *words], words, strict=False):
        name, equals, value = word.partition("=")
        # A shell's script may begin with TOKEN=..., and the rest of it is not that token.
        is_assignment = equals and before != "-c" and re.fullmatch(_NAME, name)
        if re.fullmatch(_FLAG, before) and not word.startswith("--") and _is_secret(before, word):
            shown.append(HIDDEN)
        elif is_assignment and _is_secret(name, value):
            shown.append(f"{name}={HIDDEN}")
        else:
            shown.append(join_command([hide_secrets(word, known)]))
    return " ".join(shown)


def hide_secret_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of parameters or labels. A served environment's arguments are parameters, whatever they hold."""
    return {name: _shown(name, value) for name, value in values.items()}


@functools.lru_cache(maxsize=1024, typed=True)
def _shown(name: str, value: Any) -> Any:
    if not isinstance(value, bool) and _is_secret(name, str(value)):
        return HIDDEN
    return hide_secrets(value) if isinstance(value, str) else value

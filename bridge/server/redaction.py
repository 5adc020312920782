"""Keeps the server's token out of a recording, even when a simulator repeats it in a traceback or in its info."""

import json

from google.protobuf.message import DecodeError, Message

from bridge.errors import UsageError

_SHORTEST_TOKEN = 8
_BLANK = "[token]"


class Redactor:
    """Blanks one token in recorded messages."""

    def __init__(self, token: str) -> None:
        if 0 < len(token) < _SHORTEST_TOKEN:
            raise UsageError(
                f"recording needs a token of at least {_SHORTEST_TOKEN} characters: "
                "it is blanked in every recorded text, and a shorter one would match ordinary words"
            )
        self._token = token
        self._encoded = token.encode()

    def clean(self, data: bytes, envelope: type[Message] | None) -> bytes:
        """Only texts change, since an array can hold the same bytes by chance."""
        if self._encoded and envelope is None:
            # A note is JSON, which spells quotes and backslashes in its own way.
            return data.replace(json.dumps(self._token)[1:-1].encode(), _BLANK.encode())
        if envelope is None or not self._encoded or self._encoded not in data:
            return data
        try:
            message = envelope.FromString(data)
        except (DecodeError, UnicodeDecodeError):
            return data.replace(self._encoded, _BLANK.encode())
        message.DiscardUnknownFields()
        self._blank_texts(message)
        return message.SerializeToString()

    def _blank_texts(self, message: Message) -> None:
        for field, value in message.ListFields():
            if isinstance(value, str):
                setattr(message, field.name, value.replace(self._token, _BLANK))
            elif field.type == field.TYPE_STRING:
                value[:] = [text.replace(self._token, _BLANK) for text in value]
            elif field.type == field.TYPE_MESSAGE:
                for part in [value] if isinstance(value, Message) else value:
                    if isinstance(part, Message):
                        self._blank_texts(part)

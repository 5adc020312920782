"""The lines of a journal. Each is a JSON object, `{"crc32":"CHECKSUM","entry":{...}}`.

The first entry is the header. The checksum is of the entry's bytes, and every later one continues from the
header's, so that a line of another run's journal does not pass.
"""

import base64
import json
import math
import zlib
from typing import Any

from bridge.evaluation.episode import Episode, Trajectory
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.tensors import Budget
from bridge.protocol.values import decode_value, encode_value

FORMAT = "envbridge-journal"
VERSION = 1

_LINE = b'{"crc32":"%08x","entry":%b}\n'
_ENTRY_START = len(b'{"crc32":"00000000","entry":')
_JSON_SCALARS = frozenset([str, int, float, bool, type(None)])
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class LineCodec:
    """Writes and reads the lines of the journal that has this header."""

    def __init__(self, header: dict[str, Any]) -> None:
        self._first_checksum = 0
        self.header_line = self.line(header)
        self._first_checksum = zlib.crc32(self.header_line[_ENTRY_START:-2])

    def line(self, entry: dict[str, Any]) -> bytes:
        """An entry's line, with its newline."""
        body = _encode(entry).encode()
        return _LINE % (zlib.crc32(body, self._first_checksum), body)

    def entry(self, line: bytes) -> Any:
        """The entry of a line after the first. Raises a ValueError if the line is not as it was written."""
        line = line.rstrip(b"\r\n") + b"\n"
        body = line[_ENTRY_START:-2]
        if line != _LINE % (zlib.crc32(body, self._first_checksum), body):
            raise ValueError("its checksum is wrong")
        return json.loads(body)


def episode_fields(episode: Episode) -> dict[str, Any]:
    """An episode as JSON. What JSON would change, such as an array or a tuple, is a text: a Value in base64."""
    fields = vars(episode)
    if episode.info and not _is_json(episode.info):
        fields = {**fields, "info": _packed(episode.info)}
    if episode.trajectories:
        fields = {**fields, "trajectories": _packed({name: vars(one) for name, one in episode.trajectories.items()})}
    return fields


def episode_from(fields: dict[str, Any]) -> Episode:
    """The episode that `episode_fields` was given."""
    trajectories = {name: Trajectory(**one) for name, one in _unpacked(fields["trajectories"]).items()}
    return Episode(**{**fields, "info": _unpacked(fields["info"]), "trajectories": trajectories})


def _is_json(info: dict[Any, Any]) -> bool:
    for key, value in info.items():
        if type(key) is not str or not (type(value) in _JSON_SCALARS or (type(value) is dict and _is_json(value))):
            return False
    return True


def _packed(value: Any) -> str:
    return base64.b64encode(encode_value(value).SerializeToString()).decode()


def _unpacked(field: Any) -> Any:
    if not isinstance(field, str):
        return field
    return decode_value(pb.Value.FromString(base64.b64decode(field)), b"", Budget(math.inf))

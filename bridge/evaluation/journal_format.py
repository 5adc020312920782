"""The lines of a journal. Each is a JSON object, `{"crc32":"CHECKSUM","entry":{...}}`.

The first entry is the header. The checksum is of the entry's bytes, and every later one continues from the
header's, so that a line of another run's journal does not pass.
"""

import base64
import dataclasses
import json
import math
import zlib
from collections.abc import Mapping
from itertools import chain
from operator import attrgetter
from typing import Any

from bridge.evaluation.episode import Episode, Trajectory
from bridge.evaluation.jobs import JobKey
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.tensors import Budget
from bridge.protocol.values import decode_value, encode_value

FORMAT = "envbridge-journal"
VERSION = 2

_LINE = b'{"crc32":"%08x","entry":%b}\n'
_ENTRY_START = len(b'{"crc32":"00000000","entry":')
_JSON_SCALARS = frozenset([str, int, float, bool, type(None)])
_FIELDS = [field.name for field in dataclasses.fields(Episode)]
_values_of = attrgetter(*_FIELDS)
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


def episode_columns(episodes: Mapping[JobKey, Episode]) -> dict[str, Any]:
    """Episodes as JSON. Each field is a list with a value for each episode, or just the value that all have.

    What JSON would change, such as an array or a tuple, is a text: a Value in base64.
    """
    # Thousands may end in one tick, so the work is by the column.
    values = list(chain.from_iterable(map(_values_of, episodes.values())))
    columns = {name: values[place :: len(_FIELDS)] for place, name in enumerate(_FIELDS)}
    columns["lineup"] = [key.lineup for key in episodes]
    if columns["discounted_return"] == columns["return_"]:
        del columns["discounted_return"]
    infos = columns.pop("info")
    trajectories = columns.pop("trajectories")
    count = len(episodes)
    found = {name: column[0] if column.count(column[0]) == count else column for name, column in columns.items()}
    # The seeds tell how many there are.
    found["seed"] = columns["seed"]
    # These are never shared: arrays do not compare, and an info's 1 would equal another's True.
    if any(infos):
        found["info"] = infos if _are_json(infos) else [info if _are_json([info]) else _packed(info) for info in infos]
    if any(trajectories):
        found["trajectories"] = [_packed({name: vars(one) for name, one in lives.items()}) for lives in trajectories]
    return found


def episodes_in(entry: dict[str, Any]) -> dict[JobKey, Episode]:
    """The episodes of an entry that has `episode_columns`, or of one of version 1, which has a single episode."""
    if "episode" in entry:
        columns = {name: [value] for name, value in entry["episode"].items()} | {"lineup": entry["lineup"]}
    else:
        columns = entry["episodes"]
    episodes = {}
    for row in range(len(columns["seed"])):
        fields = {name: _value_at(column, row) for name, column in columns.items()}
        fields.setdefault("discounted_return", fields["return_"])
        fields["info"] = _unpacked(fields.get("info", {}))
        lives = _unpacked(fields.get("trajectories", {}))
        fields["trajectories"] = {name: Trajectory(**one) for name, one in lives.items()}
        key = JobKey(fields.pop("lineup"), fields["scenario"], fields["seed"])
        episodes[key] = Episode(**fields)
    return episodes


def _value_at(column: Any, row: int) -> Any:
    if type(column) is list:
        return column[row]
    return column.copy() if type(column) is dict else column


def _are_json(infos: list[dict[Any, Any]]) -> bool:
    if not set(map(type, chain.from_iterable(infos))) <= {str}:
        return False
    values = list(chain.from_iterable(map(dict.values, infos)))
    other_types = set(map(type, values)) - _JSON_SCALARS
    if other_types == {dict}:
        return _are_json([value for value in values if type(value) is dict])
    return not other_types


def _packed(value: Any) -> str:
    return base64.b64encode(encode_value(value).SerializeToString()).decode()


def _unpacked(field: Any) -> Any:
    if not isinstance(field, str):
        return field
    return decode_value(pb.Value.FromString(base64.b64decode(field)), b"", Budget(math.inf))

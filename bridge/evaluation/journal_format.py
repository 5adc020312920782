"""The lines of a journal. Each is a JSON object, `{"crc32":"CHECKSUM","entry":{...}}`.

The first entry is the header. The checksum is of the entry's bytes, and every later one continues from the
header's, so that a line of another journal does not pass.
"""

import base64
import io
import json
import zlib
from typing import Any

import numpy as np

from bridge.evaluation.episode import Trajectory
from bridge.protocol.info import objects

FORMAT = "envbridge-journal"
VERSION = 1

_LINE = b'{"crc32":"%08x","entry":%b}\n'
_ENTRY_START = len(b'{"crc32":"00000000","entry":')


class LineCodec:
    """Writes and reads the lines of one journal.

    Args:
        header: Its "array_key" marks an array among the values. It is random, so no simulator's info has that key.
    """

    def __init__(self, header: dict[str, Any]) -> None:
        self._array_key = header["array_key"]
        self._encode = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=self._as_json).encode
        self._decode = json.JSONDecoder(object_hook=self._from_json).decode
        self._first_checksum = 0
        self.header_line = self.line(header)
        self._first_checksum = zlib.crc32(self.header_line[_ENTRY_START:-2])

    def line(self, entry: dict[str, Any]) -> bytes:
        """An entry's line, with its newline."""
        body = self._encode(entry).encode()
        return _LINE % (zlib.crc32(body, self._first_checksum), body)

    def entry(self, line: bytes) -> Any:
        """The entry of a line after the first. Raises a ValueError if the line is not as it was written."""
        line = line.rstrip(b"\r\n") + b"\n"
        body = line[_ENTRY_START:-2]
        if line != _LINE % (zlib.crc32(body, self._first_checksum), body):
            raise ValueError("its checksum is wrong")
        return self._decode(body.decode())

    def _as_json(self, value: Any) -> Any:
        if isinstance(value, Trajectory):
            return vars(value)
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"a journal cannot hold a {type(value).__name__}")
        if value.dtype.hasobject:
            return {self._array_key: value.ravel().tolist(), "shape": value.shape}
        file = io.BytesIO()
        np.save(file, value, allow_pickle=False)
        return {self._array_key: base64.b64encode(file.getvalue()).decode()}

    def _from_json(self, value: dict[str, Any]) -> Any:
        if self._array_key not in value:
            return value
        contents = value[self._array_key]
        if isinstance(contents, list):
            return objects(contents).reshape(value["shape"])
        return np.load(io.BytesIO(base64.b64decode(contents)), allow_pickle=False)

"""Reads what an earlier run journalled, and names the line of any damage."""

import base64
import codecs
import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from google.protobuf.message import DecodeError

from bridge.errors import ProtocolError, UsageError
from bridge.evaluation.episode import Episode
from bridge.evaluation.jobs import JobKey
from bridge.evaluation.journal_format import FORMAT, VERSION, LineCodec, episodes_in
from bridge.evaluation.provenance import Description, run_change


@dataclass
class Played:
    """What a journal holds."""

    episodes: dict[JobKey, Episode] = field(default_factory=dict)
    simulators: list[Description] = field(default_factory=list)
    video: bytes | None = None
    wall_seconds: float = 0.0


def read_header(file: BinaryIO, run: Description) -> tuple[LineCodec, str | None]:
    """The codec for the other lines, and how `run` differs from the journal's, if it does."""
    line = file.readline()
    with _reading(file, 1):
        header = json.loads(line)["entry"]
        if header["format"] != FORMAT:
            raise ValueError("it is not a journal's header")
        if header["version"] > VERSION:
            raise UsageError(
                f"{file.name} has format version {header['version']}, and this envbridge reads up to {VERSION}; upgrade"
            )
        codec = LineCodec(header)
        if codec.header_line != line.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n"):
            raise ValueError("its checksum is wrong")
        return codec, run_change(header["run"], run)


def read_entries(file: BinaryIO, codec: LineCodec) -> tuple[Played, int]:
    """What follows the header, and the bytes up to the end of the last whole line."""
    played = Played()
    size = file.tell()
    for number, line in enumerate(file, 2):
        if not line.endswith(b"\n"):
            # The run was killed in the middle of this entry, so its episodes are played again.
            break
        if not line.isspace():
            with _reading(file, number):
                _take(codec.entry(line), played)
        size += len(line)
    return played, size


def _take(entry: dict[str, Any], played: Played) -> None:
    if "simulator" in entry:
        played.simulators.append(entry["simulator"])
    elif "video" in entry:
        played.video = base64.b64decode(entry["video"])
    else:
        played.episodes.update(episodes_in(entry))
        played.wall_seconds = entry["wall_seconds"]


@contextlib.contextmanager
def _reading(file: BinaryIO, number: int) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except (ValueError, LookupError, TypeError, RecursionError, DecodeError, ProtocolError) as error:
        advice = "" if number == 1 else ". Delete that line to play its episodes again"
        cause = error if type(error) is ValueError else "it is not an entry"
        raise UsageError(f"the journal {file.name} is damaged at line {number}: {cause}{advice}") from None

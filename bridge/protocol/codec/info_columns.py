"""Info columns to and from InfoColumn messages."""

import warnings
from collections.abc import Sequence

from bridge.errors import ProtocolError, UsageError
from bridge.protocol.conversion import objects
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.info import Info, InfoColumn, MixedColumn, Path, path_name
from bridge.protocol.limits import MAX_NESTING
from bridge.protocol.number_types import are_type_codes
from bridge.protocol.tensors import BOOL, UINT8, Attachment, Budget, Bytes, TensorReader, is_numeric
from bridge.protocol.values import check_for_untyped_reader, decode_key, decode_value, encode_value, key_name

_OLDER_SERVER = "the older server"


def has_only_text(path: Path) -> bool:
    """Whether every key of a path is text."""
    return all(isinstance(key, str) for key in path)


def write_info(message: pb.Batch | pb.ArenaBatch, info: Info, attachment: Attachment, *, is_typed: bool) -> None:
    """Add a message for each column. Unless the server `is_typed`, warn of each that it reads differently."""
    for path, column in info.items():
        values = [encode_value(cell) for cell in column.values] if column.values.dtype.hasobject else None
        if not is_typed and not _suits_untyped_reader(path, values or []):
            continue
        written = message.info.add(path=map(key_name, path), numpy_scalars=column.numpy_scalars)
        if not has_only_text(path):
            written.keys.extend(map(encode_value, path))
        if values is None:
            attachment.write(written.tensor, column.values)
        else:
            written.values.extend(values)
        if column.present is not None:
            attachment.write(written.present, column.present)
            if isinstance(column, MixedColumn):
                attachment.write(written.row_types, column.row_types)


def _suits_untyped_reader(path: Path, values: Sequence[pb.Value]) -> bool:
    field = f"the info {path_name(path)!r}"
    if not has_only_text(path):
        warnings.warn(f"{_OLDER_SERVER} reads every key of {field} as text", stacklevel=1)
    try:
        for value in values:
            check_for_untyped_reader(value, field, _OLDER_SERVER)
    except UsageError as error:
        warnings.warn(f"{error}, so it is left out", stacklevel=1)
        return False
    return True


class InfoReader:
    """A checked InfoColumn message. It can read the same place in any number of attachments."""

    def __init__(self, message: pb.InfoColumn, count: int) -> None:
        # A key holds its own bytes, so it unpacks to no more than its message.
        keys = [decode_key(key, b"", Budget(key.ByteSize())) for key in message.keys]
        self.path: Path = tuple(keys or message.path)
        self._field = f"info {self.path!r:.200}"
        if not 0 < len(self.path) <= MAX_NESTING:
            raise ProtocolError(f"{self._field} must have a path of 1 to {MAX_NESTING} keys")
        self._tensor = TensorReader(message.tensor, self._field) if message.HasField("tensor") else None
        self._values = list(message.values)
        self._present = None
        if message.HasField("present"):
            self._present = TensorReader(message.present, "present", BOOL, (count,))
        self._row_types = None
        if message.HasField("row_types"):
            self._row_types = TensorReader(message.row_types, "row_types", UINT8, (count,))
        self._numpy_scalars = message.numpy_scalars
        shape = (len(self._values),) if self._tensor is None else self._tensor.shape
        if shape[:1] != (count,):
            raise ProtocolError(f"{self._field} has shape {shape}, but the batch has {count} rows")

    def read(self, attachment: Bytes, budget: Budget) -> InfoColumn:
        """A new column, which shares nothing with the frame."""
        present = None if self._present is None else self._present.read(attachment)
        if self._tensor is None:
            return InfoColumn(objects([decode_value(value, attachment, budget) for value in self._values]), present)
        # A byte a row more, since rows of no bytes still get presence flags.
        budget.spend(self._tensor.nbytes + self._tensor.shape[0], self._field)
        if self._row_types is None:
            return InfoColumn(self._tensor.read(attachment), present, self._numpy_scalars)
        values = self._tensor.read(attachment)
        row_types = self._row_types.read(attachment)
        if not (is_numeric(values.dtype) and are_type_codes(row_types, f"a row of {self._field}")):
            raise ProtocolError(f"{self._field} has row_types, which are only for numbers")
        return MixedColumn(values, present, row_types)


def read_info(readers: Sequence[InfoReader], attachment: Bytes, budget: Budget) -> Info:
    """Each reader's column, by its path."""
    return {reader.path: reader.read(attachment, budget) for reader in readers}

"""NumPy arrays to and from Tensor messages."""

import math
import zlib
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bridge.advice import advice
from bridge.errors import LimitError, ProtocolError, UsageError
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.limits import MAX_DIMENSIONS

Array: TypeAlias = NDArray[Any]
Dtype: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
Bytes: TypeAlias = bytes | memoryview

BOOL: Dtype = np.dtype(np.bool_)
UINT8: Dtype = np.dtype(np.uint8)
UINT32: Dtype = np.dtype(np.uint32)
FLOAT32: Dtype = np.dtype(np.float32)
FLOAT64: Dtype = np.dtype(np.float64)
TEXT: Dtype = np.dtype(object)

_DTYPES: dict[int, Dtype] = {
    code: TEXT if name == "DTYPE_TEXT" else np.dtype(name.removeprefix("DTYPE_").lower())
    for name, code in pb.Dtype.items()
    if code != pb.DTYPE_UNSPECIFIED
}
_CODES: dict[Dtype, Any] = {dtype: code for code, dtype in _DTYPES.items()}
_NUMERIC = frozenset(_CODES) - {TEXT}


def any_true(flags: Array) -> bool:
    """Whether any flag of a bool array is set. Searching bytes takes a tenth of the time of NumPy's reductions."""
    return 1 in flags.tobytes()


def all_true(flags: Array) -> bool:
    """Whether every flag of a bool array is set."""
    return 0 not in flags.tobytes()


def but_not(flags: Array, excluded: Array) -> Array:
    """`flags & ~excluded` in one pass. `excluded` may be completions, where any ending counts as true."""
    kept: Array = flags > excluded
    return kept


def any_ending(completions: Array) -> bool:
    """Whether any completion is not RUNNING."""
    return completions.tobytes() != bytes(len(completions))


def is_numeric(dtype: Dtype) -> bool:
    """Whether the wire carries this dtype as raw bytes."""
    return dtype in _NUMERIC


def encode_dtype(dtype: Dtype) -> pb.Dtype:
    """The schema's code for a dtype."""
    if dtype not in _CODES:
        raise UsageError(f"the dtype {dtype} cannot be sent; use a bool, an integer or a float up to float64")
    code: pb.Dtype = _CODES[dtype]
    return code


def decode_dtype(code: int, field: str) -> Dtype:
    """The dtype that a code of the schema stands for."""
    if code not in _DTYPES:
        raise ProtocolError(f"{field} has no dtype, or an unknown one ({code})")
    return _DTYPES[code]


def write_inline(tensor: pb.Tensor, array: Array) -> None:
    """Put an array inside its message."""
    tensor.dtype = encode_dtype(array.dtype)
    tensor.shape.extend(array.shape)
    if array.dtype == TEXT:
        tensor.texts.extend(array.flat)
    else:
        tensor.data = array.tobytes()


class Attachment:
    """Gathers the arrays of one outgoing frame, without copying them."""

    __slots__ = ("_compress", "_inline", "parts", "size")

    def __init__(self, inline: bool = False, compress: bool = False) -> None:
        self.parts: list[Any] = []
        self.size = 0
        self._inline = inline
        self._compress = compress

    def write(self, tensor: pb.Tensor, array: Array) -> None:
        """Append an array and point `tensor` at it."""
        if self._inline or array.dtype == TEXT:
            write_inline(tensor, array)
            return
        tensor.dtype = encode_dtype(array.dtype)
        tensor.shape.extend(array.shape)
        if self._compress and array.dtype == UINT8 and array.ndim >= 3:
            packed = zlib.compress(array.tobytes(), level=1)
            if len(packed) < array.nbytes:
                tensor.compressed = True
                array = np.frombuffer(packed, UINT8)
        if self.size + array.nbytes >= 2**32:
            raise LimitError(f"a frame of {self.size + array.nbytes:,} bytes is more than any server takes")
        tensor.offset = self.size
        tensor.length = array.nbytes
        self.extend([array])

    def extend(self, arrays: list[Array]) -> None:
        """Append arrays that a message written earlier already points at."""
        for array in arrays:
            self.parts.append(np.ascontiguousarray(array))
            self.size += array.nbytes


class TensorReader:
    """A checked Tensor message. It can read the same place in any number of attachments."""

    __slots__ = ("_compressed", "_data", "_end", "_field", "_is_raw", "_offset", "_texts", "dtype", "nbytes", "shape")

    def __init__(self, tensor: pb.Tensor, field: str, dtype: Dtype | None = None, shape: Shape | None = None) -> None:
        self._field = field
        self.dtype = decode_dtype(tensor.dtype, field)
        if len(tensor.shape) > MAX_DIMENSIONS + 1:
            raise LimitError(f"{field} has {len(tensor.shape)} dimensions; the limit is {MAX_DIMENSIONS}")
        self.shape: Shape = tuple(tensor.shape)
        if dtype is not None and self.dtype != dtype:
            raise ProtocolError(f"{field} has dtype {self.dtype}, not {dtype}")
        if shape is not None and self.shape != shape:
            raise ProtocolError(f"{field} has shape {self.shape}, not {shape}")
        if math.prod(filter(None, self.shape)) >= 2**32:
            raise LimitError(f"{field} has shape {self.shape}, which no frame can hold")
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize
        self._compressed = tensor.compressed
        self._data = None if tensor.length else tensor.data
        self._offset = tensor.offset if tensor.length else 0
        self._end = self._offset + tensor.length
        self._texts = list(tensor.texts) if self.dtype == TEXT else None
        self._is_raw = bool(tensor.length) and not self._compressed and self.dtype not in (TEXT, BOOL)
        self._check_length(tensor.length or len(self._data or b""))

    def _check_length(self, length: int) -> None:
        if self._texts is not None:
            if len(self._texts) != math.prod(self.shape):
                raise ProtocolError(f"{self._field} has {len(self._texts)} texts for shape {self.shape}")
        elif length != self.nbytes and not self._compressed:
            raise ProtocolError(f"{self._field} has {length} bytes, but {self.dtype} {self.shape} takes {self.nbytes}")

    def read(self, attachment: Bytes) -> Array:
        """A new array, which shares nothing with the frame."""
        if self._is_raw and self._end <= len(attachment):
            return np.ndarray(self.shape, self.dtype, attachment, self._offset).copy()
        if self._texts is not None:
            return np.array(self._texts, TEXT).reshape(self.shape)
        if self._end > len(attachment):
            raise ProtocolError(f"{self._field} points past the end of the attachment")
        source = attachment if self._data is None else self._data
        offset = self._offset
        if self._compressed:
            source = self._inflate(source[offset : self._end or None])
            offset = 0
        if self.dtype is BOOL:
            # Any byte but 0 is true on the wire, and NumPy's own bools must be 0 or 1.
            return np.ndarray(self.shape, UINT8, source, offset).astype(BOOL)
        return np.ndarray(self.shape, self.dtype, source, offset).copy()

    def _inflate(self, packed: Bytes) -> bytes:
        inflater = zlib.decompressobj()
        try:
            data = inflater.decompress(packed, self.nbytes + 1)
        except zlib.error as error:
            raise ProtocolError(f"{self._field} is not a zlib stream: {error}") from None
        if len(data) != self.nbytes or not inflater.eof:
            raise ProtocolError(f"{self._field} does not decompress to the {self.nbytes} bytes of its shape")
        return data


class Budget:
    """Bounds what one frame unpacks to, since tensors may be compressed or share their bytes."""

    __slots__ = ("_limit", "_spent")

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._spent = 0

    @property
    def spent(self) -> int:
        """The bytes that have been counted so far."""
        return self._spent

    def spend(self, nbytes: int, field: str) -> None:
        """Count bytes that are about to be allocated, and refuse them if they pass the limit."""
        self._spent += nbytes
        if self._spent > self._limit:
            raise LimitError(
                f"{field} takes the frame past the limit of {self._limit:,} bytes; "
                "send less" + advice(", or raise the server's `max_frame_bytes`")
            )

"""A byte for each number's own type, so that a tensor can hold numbers of several types and give each back as it was.

The byte is the schema's code for the dtype, plus `PYTHONS` for Python's own bool, int and float.
"""

from typing import Any

import numpy as np

from bridge.protocol.tensors import Array, Dtype, decode_dtype, encode_dtype, is_numeric

PYTHONS = 128


def type_code(dtype: Dtype, *, is_pythons: bool) -> int:
    """The byte for numbers of this dtype."""
    return encode_dtype(dtype) + PYTHONS * is_pythons


def type_code_of(value: Any) -> int:
    """The byte for a number, or for an array of them."""
    dtype = np.asarray(value).dtype.newbyteorder("=")
    return type_code(dtype, is_pythons=not isinstance(value, np.generic | np.ndarray))


def are_type_codes(codes: Array, field: str) -> bool:
    """Whether each byte stands for a number. One that is no dtype at all is a ProtocolError."""
    return all(is_numeric(decode_dtype(code % PYTHONS, field)) for code in set(codes.tolist()))


def in_own_type(value: Array, code: int) -> Any:
    """A tensor's row, as it was before it was widened."""
    own = value.astype(_dtype(code))
    return own.item() if code >= PYTHONS and not own.ndim else own


def narrowed(values: Array, code: int) -> Array:
    """All the values in one row's type, if that at most rounds floats. Otherwise they stay wide."""
    with np.errstate(all="ignore"):
        cast = values.astype(_dtype(code))
        if cast.dtype.kind == "f":
            is_kept = np.allclose(cast, values, rtol=np.finfo(np.float32).eps, atol=0, equal_nan=True)
        else:
            is_kept = np.array_equal(cast, values)
    return cast if is_kept else values


def _dtype(code: int) -> Dtype:
    return decode_dtype(code % PYTHONS, "a row's type")

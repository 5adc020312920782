"""Reads a pickle that holds NumPy arrays and nothing else."""

import pickle
from typing import IO, Any

import numpy as np

from bridge.protocol.tensors import Array


class _Recorded:
    """Takes the place of a NumPy object and only notes its state.

    NumPy's own constructors trust their arguments: given bytes and an object dtype, they follow them as pointers.
    """

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Array(_Recorded):
    pass


class _Scalar(_Recorded):
    pass


def _keep_text(text: str, encoding: str) -> str:
    return text


_STAND_INS: dict[tuple[str, str], Any] = {
    # How Python 3 writes bytes for Python 2 to read.
    ("_codecs", "encode"): _keep_text,
    ("numpy", "dtype"): _Recorded,
    ("numpy", "ndarray"): _Recorded,
    ("numpy.core.multiarray", "_reconstruct"): _Array,
    ("numpy.core.multiarray", "scalar"): _Scalar,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """The stand-in for what the pickle names. NumPy 2 renamed its module `core`."""
        found = _STAND_INS.get((module.replace("numpy._core", "numpy.core"), name))
        if found is None:
            raise pickle.UnpicklingError(f"it would run {module}.{name}, and only NumPy arrays are allowed")
        return found


def read_arrays(file: IO[bytes]) -> list[Array]:
    """The items of a pickled object array, each of which is an array of numbers or a plain number."""
    # Python 2 pickled bytes as text.
    outer = _Unpickler(file, encoding="latin1").load()
    if not (isinstance(outer, _Array) and isinstance(outer.state[-1], list)):
        raise pickle.UnpicklingError("it does not hold an array of arrays")
    return [_build(item) for item in outer.state[-1]]


def _build(item: Any) -> Array:
    if isinstance(item, int | float):
        return np.array(item, np.float64)
    if isinstance(item, _Scalar):
        return _numbers(*item.arguments).reshape(())
    if not isinstance(item, _Array):
        raise pickle.UnpicklingError(f"it holds a {type(item).__name__}, and only NumPy arrays are allowed")
    shape, dtype, is_fortran, data = item.state[-4:]
    return _numbers(dtype, data).reshape(shape, order="F" if is_fortran else "C")


def _numbers(recorded: _Recorded, data: bytes | str) -> Array:
    dtype = np.dtype(recorded.arguments[0]).newbyteorder(recorded.state[1])
    if dtype.kind not in "iuf":
        raise pickle.UnpicklingError(f"it holds an array of {dtype}, not of numbers")
    return np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, dtype)

"""How much room a row of a space takes, read from its message, so that a limit is checked before anything is built."""

import math
from collections.abc import Iterator, Sequence

from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.limits import MAX_DIMENSIONS
from bridge.protocol.tensors import TEXT, decode_dtype


def row_bytes(space: pb.Space) -> int:
    """The bytes of one row of every leaf. A text or an irregular value counts as the pointer to it."""
    return sum(repeats * _leaf_bytes(leaf) for leaf, repeats in _leaves(space))


def mask_bytes(space: pb.Space) -> int:
    """The bytes of one row of every mask, which has a flag for each choice."""
    total = 0
    for leaf, repeats in _leaves(space):
        choices = [leaf.discrete.n, *leaf.multi_discrete.sizes]
        total += repeats * sum(max(count, 0) for count in choices)
    return total


def _leaves(space: pb.Space) -> Iterator[tuple[pb.Space, int]]:
    """Each leaf, and how many times a row holds it."""
    match space.WhichOneof("kind"):
        case "tuple":
            for part in space.tuple.spaces:
                yield from _leaves(part)
        case "dict" | "keyed_dict":
            for entry in (*space.dict.entries, *space.keyed_dict.entries):
                yield from _leaves(entry.space)
        case "entity_list":
            longest = space.entity_list.max_length
            for leaf, repeats in _leaves(space.entity_list.item):
                yield leaf, repeats * longest
            yield pb.Space(discrete=pb.DiscreteSpace(n=longest + 1)), 1
        case _:
            yield space, 1


def _leaf_bytes(leaf: pb.Space) -> int:
    match leaf.WhichOneof("kind"):
        case "box":
            return _elements(leaf.box.shape) * _itemsize(leaf.box.dtype)
        case "discrete":
            return _itemsize(leaf.discrete.dtype or pb.DTYPE_INT64)
        case "multi_discrete":
            return len(leaf.multi_discrete.sizes) * _itemsize(leaf.multi_discrete.dtype or pb.DTYPE_INT64)
        case "multi_binary":
            return _elements(leaf.multi_binary.shape)
    return TEXT.itemsize


# A shape or a dtype that is not valid counts as nothing here. Decoding refuses it, and says what is wrong.


def _elements(shape: Sequence[int]) -> int:
    return math.prod(shape) if len(shape) <= MAX_DIMENSIONS else 0


def _itemsize(code: int) -> int:
    is_known = code != pb.DTYPE_UNSPECIFIED and code in pb.Dtype.values()
    return decode_dtype(code, "a space").itemsize if is_known else 0

"""Checks a policy's actions before any is sent."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from gymnasium import spaces

from bridge.advice import advice
from bridge.errors import InvalidActionError, UsageError
from bridge.protocol.conversion import convert
from bridge.protocol.layout import Layout, Leaf
from bridge.protocol.tensors import FLOAT32, FLOAT64, Array, Shape, any_true
from bridge.protocol.validity import has_nan, nan_flags, rows_with

OnMasked: TypeAlias = Literal["error", "pass", "replace"]
Namer: TypeAlias = Callable[[int], str]
"""Names the agent in a row."""


def action_columns(layout: Layout, actions: Any) -> list[Array]:
    """A batch of actions as one array for each leaf, with the shapes checked but not yet the values."""
    if layout.is_batch(actions):
        return [actions]
    try:
        if isinstance(layout.space, spaces.Dict) and _is_one_dict_each(actions):
            actions = layout.stack(actions, "the action")
        columns = layout.split(actions, "the action")
        for index, leaf in enumerate(layout.leaves):
            column = columns[index]
            if type(column) is not np.ndarray or column.dtype is not leaf.dtype or leaf.dtype.hasobject:
                column = leaf.column(column, "the action")
            if column.ndim and column.shape[1:] != leaf.shape and _fits(column.shape[1:], leaf):
                column = column.reshape(len(column), *leaf.shape)
            columns[index] = column
            if not column.ndim or column.shape[1:] != leaf.shape or len(column) != len(columns[0]):
                rows = len(columns[0]) if index else "agents"
                wanted = ", ".join(map(str, (rows, *leaf.shape)))
                raise UsageError(f"{leaf.field('the action')} has shape {column.shape}, not ({wanted})")
    except UsageError as error:
        raise InvalidActionError(f"{error}. The policy is at fault; nothing was sent") from None
    return columns


def one_action_columns(layout: Layout, action: Any) -> list[Array]:
    """One agent's action as a batch of one row, checked as `action_columns` checks it."""
    try:
        batch = layout.stack([action], "the action")
        columns = []
        for leaf, cells in zip(layout.leaves, layout.split(batch, "the action"), strict=True):
            column = leaf.column(cells, "the action")
            if not _fits(column.shape[1:], leaf):
                raise UsageError(f"{leaf.field('the action')} has shape {column.shape[1:]}, not {leaf.shape}")
            columns.append(column.reshape(1, *leaf.shape))
    except UsageError as error:
        raise InvalidActionError(f"{error}. The policy is at fault; nothing was sent") from None
    return columns


def _is_one_dict_each(actions: Any) -> bool:
    """Whether these are Dict actions as DummyVecEnv takes them."""
    is_sequence = isinstance(actions, list | tuple) or (isinstance(actions, np.ndarray) and actions.ndim == 1)
    return is_sequence and all(isinstance(action, dict) for action in actions)


def _fits(shape: Shape, leaf: Leaf) -> bool:
    """Whether a shape is the leaf's but for dimensions of 1, as with `[2]` for a Discrete or `0.5` for a Box of one."""
    return [size for size in shape if size != 1] == [size for size in leaf.shape if size != 1]


def check_actions(layout: Layout, columns: list[Array], name: Namer, *, any_float: bool, loose: bool = False) -> None:
    """Check the values, and put each column in the dtype in which it travels.

    Floats stay as they are for a Box of floats with `any_float`, and for every Box with `loose`.
    """
    for index, leaf in enumerate(layout.leaves):
        column = columns[index]
        if has_nan(column):
            raise _refuse(name, nan_flags(column), f"the {leaf.field('action')} holds NaN")
        if leaf.choices is not None:
            starts, sizes = leaf.choices
            flat = column.reshape(len(column), len(sizes))
            wrong = (flat < starts) | (flat > leaf.last_choices)
            if any_true(wrong):
                raise _refuse(name, wrong, f"the {leaf.field('action')} {flat[wrong][0]} is not in {leaf.space}")
        elif leaf.is_binary:
            wrong = (column != 0) & (column != 1)
            if any_true(wrong):
                raise _refuse(name, wrong, f"the {leaf.field('action')} holds {column[wrong][0]}, not 0 or 1")
        if column.dtype is not leaf.dtype:
            takes_floats = any_float if leaf.dtype.kind == "f" else loose and isinstance(leaf.space, spaces.Box)
            columns[index] = _converted(leaf, column, name, takes_floats)


def _converted(leaf: Leaf, column: Array, name: Namer, takes_floats: bool) -> Array:
    if takes_floats and column.dtype in (FLOAT32, FLOAT64):
        return column
    try:
        return convert(column, leaf.dtype, "")
    except UsageError:
        with np.errstate(invalid="ignore"):
            wrong = column.astype(leaf.dtype) != column
        problem = f"the {leaf.field('action')} {column[wrong][0]} is not a {leaf.dtype}"
        raise _refuse(name, wrong, problem) from None


def apply_masks(layout: Layout, columns: list[Array], masks: Sequence[Array], on_masked: OnMasked, name: Namer) -> int:
    """Refuse masked actions, or put the first allowed one in their place. Returns how many were masked."""
    masked_rows = np.zeros(len(columns[0]), np.bool_)
    remaining = iter(masks)
    for index, leaf in enumerate(layout.leaves):
        if leaf.choices is None:
            continue
        mask = next(remaining)
        starts, sizes = leaf.choices
        flat = columns[index].reshape(len(mask), len(sizes))
        masked = ~np.take_along_axis(mask, flat.astype(np.int64) - starts + leaf.mask_offsets, axis=1)
        if not masked.any():
            continue
        if on_masked == "error":
            problem = f"the {leaf.field('action')} {flat[masked][0]} is masked"
            problem += advice(' (see `on_masked="replace"` or "pass")')
            raise _refuse(name, masked, problem)
        masked_rows |= masked.any(axis=1)
        if on_masked == "replace":
            replaced = np.where(masked, first_allowed(leaf, mask), flat)
            columns[index] = replaced.astype(leaf.dtype).reshape(columns[index].shape)
    return int(np.count_nonzero(masked_rows))


def first_allowed(leaf: Leaf, mask: Array) -> Array:
    """The lowest choice that each row's mask allows for each element."""
    assert leaf.choices is not None
    places = np.where(mask, np.arange(leaf.mask_size), leaf.mask_size)
    first: Array = np.minimum.reduceat(places, leaf.mask_offsets, axis=1) - leaf.mask_offsets + leaf.choices[0]
    return first


def _refuse(name: Namer, flags: Array, problem: str) -> InvalidActionError:
    row = int(rows_with(flags).argmax())
    return InvalidActionError(f"for {name(row)}, {problem}. The policy is at fault; nothing was sent")

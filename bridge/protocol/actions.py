"""Checks a policy's actions before any is sent."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from bridge.errors import InvalidActionError, UsageError
from bridge.protocol.layout import Layout, Leaf, as_array, convert
from bridge.protocol.tensors import FLOAT32, FLOAT64, TEXT, Array, any_true
from bridge.protocol.validity import has_nan, rows_with

OnMasked: TypeAlias = Literal["error", "pass", "replace"]
Namer: TypeAlias = Callable[[int], str]
"""Names the agent in a row."""


def action_columns(layout: Layout, actions: Any) -> list[Array]:
    """A batch of actions as one array for each leaf, with the shapes checked but not yet the values."""
    if layout.is_batch(actions):
        return [actions]
    try:
        columns = layout.split(actions, "the action")
        for index, leaf in enumerate(layout.leaves):
            column = columns[index]
            if type(column) is not np.ndarray or column.dtype is not leaf.dtype or leaf.dtype is TEXT:
                column = as_array(column, leaf.field("the action"), text=leaf.dtype == TEXT)
                columns[index] = column
            if not column.ndim or column.shape[1:] != leaf.shape or len(column) != len(columns[0]):
                rows = len(columns[0]) if index else "agents"
                wanted = ", ".join(map(str, (rows, *leaf.shape)))
                raise UsageError(f"{leaf.field('the action')} has shape {column.shape}, not ({wanted})")
    except UsageError as error:
        raise InvalidActionError(f"{error}. The policy is at fault; nothing was sent") from None
    return columns


def check_actions(layout: Layout, columns: list[Array], name: Namer, *, any_float: bool) -> None:
    """Check the values, and put each column in the dtype in which it travels."""
    for index, leaf in enumerate(layout.leaves):
        column = columns[index]
        if has_nan(column):
            raise _refuse(name, np.isnan(column), f"the {leaf.field('action')} holds NaN")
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
            columns[index] = _converted(leaf, column, name, any_float)


def _converted(leaf: Leaf, column: Array, name: Namer, any_float: bool) -> Array:
    if any_float and leaf.dtype.kind == "f" and column.dtype in (FLOAT32, FLOAT64):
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
            problem = f'the {leaf.field("action")} {flat[masked][0]} is masked (see on_masked="replace" or "pass")'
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

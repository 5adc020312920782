"""Options and infos keep their types, and whatever cannot travel is named."""

import enum
import warnings

import numpy as np
import pytest
from gymnasium.spaces import GraphInstance
from hypothesis import given, settings

from bridge.errors import LimitError, ProtocolError, UsageError
from bridge.protocol.codec.info_columns import InfoReader, read_info, write_info
from bridge.protocol.conversion import objects
from bridge.protocol.generated import bridge_pb2 as pb
from bridge.protocol.info import info_as_batch, info_from_rows, info_of_row, merge_info
from bridge.protocol.tensors import Attachment, Budget
from bridge.protocol.values import as_received, check_options, decode_value, encode_value
from tests.support.generated_envs import assert_identical, plain_values


def sent(rows, *, is_typed=True):
    """The info columns that the server makes of these rows."""
    batch = pb.Batch()
    write_info(batch, info_from_rows(rows), Attachment(inline=True), is_typed=is_typed)
    return read_info([InfoReader(column, len(rows)) for column in batch.info], b"", Budget(2**20))


@settings(max_examples=150)
@given(plain_values)
def test_any_plain_value_keeps_its_types(value):
    assert_identical(as_received(value, "it"), value)


@pytest.mark.parametrize("value", [GraphInstance(np.ones(2), None, None), objects([(1,), None]), np.array(2.5)])
def test_so_do_graphs_and_unusual_arrays(value):
    assert_identical(as_received(value, "it"), value)


def test_an_array_in_the_other_byte_order_stays_an_array():
    assert_identical(as_received(np.array([1, 2], ">i4"), "it"), np.array([1, 2], np.int32))


def test_a_member_of_a_string_enum_is_a_key_equal_to_itself():
    side = enum.Enum("Side", {"LEFT": "left"}, type=str)
    assert as_received({side.LEFT: side.LEFT}, "it") == {"left": "left"}
    assert info_of_row(sent([{side.LEFT: 1}]), 0) == {"left": 1}


@pytest.mark.parametrize(
    ("value", "message"),
    [(print, "builtin_function_or_method cannot be sent"), (2**64, "64 bits"), ("\ud800", "not valid Unicode")],
)
def test_what_cannot_travel_is_an_error_in_options_and_a_warning_in_infos(value, message):
    with pytest.raises(UsageError, match=f"in 'goal', in 'how', .*{message}"):
        check_options({"goal": {"how": [value]}}, [])
    with pytest.warns(UserWarning, match=f"'goal.3' is left out: .*{message}"):
        assert info_of_row(sent([{"goal": {3: value}, "kept": 1}]), 0) == {"kept": 1}


def test_a_reader_without_typed_values_is_never_given_other_data_in_silence():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_options({"a": [1, np.float32(2), {"b": np.ones(2)}]}, ["the game"])
    with pytest.warns(UserWarning, match="the game reads each tuple in the option 'start' as a list"):
        check_options({"start": [(1, 2)]}, ["the game"])
    with pytest.warns(UserWarning, match="the game reads every key in the option '0' as text"):
        check_options({0: 1}, ["the game"])
    with pytest.raises(UsageError, match="the option 'map' holds bytes, which the game cannot read"):
        check_options({"map": b"x"}, ["the game"])
    with pytest.warns(UserWarning, match="the older server") as caught:
        assert list(sent([{"raw": b"x", "at": (1, 2), 0: 1}], is_typed=False)) == [("at",), (0,)]
    assert len(caught) == 3


def test_an_older_reader_finds_what_it_always_did():
    (entry,) = encode_value({0: (np.float32(0.5),)}).fields.fields
    assert (entry.name, entry.value.items.items[0].number) == ("0", 0.5)


@pytest.mark.parametrize(
    "cells",
    [
        [np.zeros(2), np.ones(3), 4.0],
        [None, {"a": 1, "b": {"c": (2,)}}, "text"],
        [{}, {"a": 1}, 3],
        [2**60 + 1, 0.5, -1],
    ],
)
def test_an_info_whose_shape_differs_between_rows_keeps_each_rows_own(cells):
    rows = [{"it": cell} for cell in cells]
    one_simulator = sent(rows)
    one_each = merge_info([(np.array([index]), sent([row])) for index, row in enumerate(rows)], 3)
    for info in (one_simulator, one_each):
        assert_identical([info_of_row(info, index) for index in range(3)], rows)
        assert_identical(info_as_batch(info, 3), {"it": objects(cells), "_it": np.ones(3, bool)})


def test_a_key_that_is_spelled_as_anothers_flags_is_kept():
    with pytest.warns(UserWarning, match="'simulator__x'"):
        batch = info_as_batch(sent([{"x": 1, "_x": 5}, {"_x": 6}]), 2)
    assert {key: column.tolist() for key, column in batch.items()} == {
        "x": [1, 0],
        "_x": [True, False],
        "simulator__x": [5, 6],
        "_simulator__x": [True, True],
    }


def holding(container, *items):
    return pb.Value(items=pb.ValueList(container=container, items=map(encode_value, items)))


@pytest.mark.parametrize(
    "message",
    [
        holding(pb.CONTAINER_SET, []),
        holding(pb.CONTAINER_GRAPH, 1),
        holding(pb.CONTAINER_TEXT_ARRAY, ["a"], "b"),
        holding(pb.CONTAINER_TEXT_ARRAY, 3),
        pb.Value(integer=300, dtype=pb.DTYPE_UINT8),
        pb.Value(text="3", dtype=pb.DTYPE_INT8),
        pb.Value(fields=pb.ValueMap(fields=[pb.NamedValue(key=encode_value([]))])),
    ],
)
def test_a_malformed_value_is_the_senders_fault(message):
    with pytest.raises(ProtocolError):
        decode_value(message, b"", Budget(2**20))


def test_one_long_text_among_many_cannot_take_memory_past_the_limit():
    with pytest.raises(LimitError):
        decode_value(holding(pb.CONTAINER_TEXT_ARRAY, "a" * 1000, *[""] * 1000), b"", Budget(2**20))

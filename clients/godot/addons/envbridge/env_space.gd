class_name EnvSpace
extends RefCounted
## The form of an observation, an action or a state, with the meaning that Gymnasium gives it.
##
## Make one with [method box], [method image], [method discrete], [method multi_discrete],
## [method multi_binary], [method dict] or [method entity_list]. Values are always flat, in row-major order.

enum Kind { BOX = 1, DISCRETE, MULTI_DISCRETE, MULTI_BINARY, DICT = 7 }

const Space := preload("env_space.gd")
const Tensor := preload("wire/tensor.gd")
const Values := preload("wire/values.gd")
const Writer := preload("wire/proto_writer.gd")

const _ENTITY_LIST_FIELD := 9

var kind: Kind
var dtype: int
var shape: PackedInt64Array
## How many numbers a value holds.
var size: int
## A box's bounds: a number, or an array with one for each element.
var low: Variant
var high: Variant
## The number of choices for each element of a discrete or multi-discrete space.
var choices: PackedInt64Array
var entries: Dictionary
## For a list of entities, the space of one, and the most that there can be.
var item_space: Space
var max_length: int


func _init(of_kind: Kind, of_dtype: int, of_shape: PackedInt64Array) -> void:
	kind = of_kind
	dtype = of_dtype
	shape = of_shape
	size = Tensor.size_of(shape)


## 32-bit floats. The bounds only describe: nothing is clipped to them.
static func box(of_shape: PackedInt64Array, lowest: Variant = -INF, highest: Variant = INF) -> Space:
	var space := Space.new(Kind.BOX, Tensor.Dtype.FLOAT32, of_shape)
	space.low = lowest
	space.high = highest
	return space


## Bytes from 0 to 255, shaped [height, width, channels].
static func image(width: int, height: int, channels := 3) -> Space:
	var space := box([height, width, channels], 0, 255)
	space.dtype = Tensor.Dtype.UINT8
	return space


## One integer from 0 to [param count] - 1.
static func discrete(count: int) -> Space:
	var space := Space.new(Kind.DISCRETE, Tensor.Dtype.INT64, [])
	space.choices = [count]
	return space


## An integer for each of [param counts], from 0 to that count - 1.
static func multi_discrete(counts: PackedInt64Array) -> Space:
	var space := Space.new(Kind.MULTI_DISCRETE, Tensor.Dtype.INT64, [counts.size()])
	space.choices = counts
	return space


## Flags, each 0 or 1.
static func multi_binary(count: int) -> Space:
	return Space.new(Kind.MULTI_BINARY, Tensor.Dtype.INT8, [count])


## A dictionary from names to spaces. Its values are dictionaries with the same names.
static func dict(spaces: Dictionary) -> Space:
	var space := Space.new(Kind.DICT, 0, [])
	space.entries = spaces
	return space


## Up to [param at_most] values of one space, such as the enemies in sight. Its values are arrays of them.
##
## The trainer sees a dictionary of "items", which are padded with zeros, and their "length".
static func entity_list(of_item: Space, at_most: int) -> Space:
	var space := dict({"items": of_item._repeated(at_most), "length": discrete(at_most + 1)})
	space.item_space = of_item
	space.max_length = at_most
	return space


## The spaces that are not dictionaries, by their keys on the wire.
func leaves(key := "") -> Dictionary[String, Space]:
	var found: Dictionary[String, Space] = {}
	if kind != Kind.DICT:
		found[key] = self
	for name: String in entries:
		found.merge(entries[name].leaves(key + "/" + name.replace("~", "~0").replace("/", "~1")))
	return found


## How many flags a mask for this space has.
func choice_count() -> int:
	var count := 0
	for some in choices:
		count += some
	for space: Space in entries.values():
		count += space.choice_count()
	return count


## Adds a flat array to [param into] for each leaf. Returns what is wrong with the value, or "".
func split(value: Variant, into: Array) -> String:
	if kind != Kind.DICT:
		return _split_leaf(value, into)
	if item_space != null:
		return _split_list(value, into)
	if not (value is Dictionary and value.size() == entries.size() and value.has_all(entries.keys())):
		return "must be a Dictionary with the keys %s" % [entries.keys()]
	for name: String in entries:
		var problem: String = entries[name].split(value[name], into)
		if problem:
			return '["%s"] %s' % [name, problem]
	return ""


## Adds a value's numbers to [param into]. Returns false if it holds anything else.
static func append_floats(value: Variant, into: PackedFloat32Array) -> bool:
	if value is PackedFloat32Array:
		into.append_array(value)
	elif value is Vector2:
		into.append(value.x)
		into.append(value.y)
	elif value is Vector3:
		into.append(value.x)
		into.append(value.y)
		into.append(value.z)
	elif value is Vector4:
		into.append(value.x)
		into.append(value.y)
		into.append(value.z)
		into.append(value.w)
	elif value is Array:
		for item: Variant in value:
			if item is float:
				into.append(item)
			elif not append_floats(item, into):
				return false
	elif value is float or value is int or value is bool:
		into.append(float(value))
	elif Values.is_list(value):
		return append_floats(Array(value), into)
	else:
		var components := Values.components(value)
		into.append_array(components)
		return not components.is_empty()
	return true


## The reverse of [method split]. It uses up [param flat].
func join(flat: Array) -> Variant:
	if kind == Kind.DISCRETE:
		return int(flat.pop_front()[0])
	if kind != Kind.DICT:
		return flat.pop_front()
	var value := {}
	for name: String in entries:
		value[name] = entries[name].join(flat)
	return value


func encode() -> Writer:
	var fields := Writer.new()
	if item_space != null:
		return Writer.new().message(_ENTITY_LIST_FIELD, fields.message(1, item_space.encode()).integer(2, max_length))
	match kind:
		Kind.BOX:
			fields.integer(1, dtype).integers(2, shape).message(3, _bound(low)).message(4, _bound(high))
		Kind.DISCRETE, Kind.MULTI_DISCRETE:
			fields.integers(1, choices)
		Kind.MULTI_BINARY:
			fields.integers(1, shape)
	for name: String in entries:
		fields.message(1, Writer.new().text(1, name).message(2, entries[name].encode()))
	return Writer.new().message(kind, fields)


func _bound(bound: Variant) -> Writer:
	if Values.is_list(bound):
		return Tensor.new(dtype, shape, Tensor.pack(dtype, bound)).inline()
	return Tensor.new(dtype, [], Tensor.pack(dtype, [bound])).inline()


## The same space with a first axis of this length. It has no bounds, since only the item's are sent.
func _repeated(count: int) -> Space:
	var repeated_kind := Kind.MULTI_DISCRETE if kind == Kind.DISCRETE else kind
	var space := Space.new(repeated_kind, dtype, PackedInt64Array([count]) + shape)
	for _entity in count:
		space.choices.append_array(choices)
	for name: String in entries:
		space.entries[name] = entries[name]._repeated(count)
	return space


func _split_list(value: Variant, into: Array) -> String:
	if not Values.is_list(value):
		return "must be an array of entities, but is " + str(value).left(200)
	if value.size() > max_length:
		return "has %d entities, and its space has room for %d" % [value.size(), max_length]
	var entities := []
	for entity: Variant in value:
		entities.append([])
		var problem := item_space.split(entity, entities[-1])
		if problem:
			return "[%d] %s" % [entities.size() - 1, problem]
	var padded_leaves: Array = entries["items"].leaves().values()
	for leaf in padded_leaves.size():
		var flat := PackedFloat64Array()
		for entity: Array in entities:
			flat.append_array(Array(entity[leaf]))
		flat.resize(padded_leaves[leaf].size)
		into.append(flat)
	into.append([entities.size()])
	return ""


func _split_leaf(value: Variant, into: Array) -> String:
	var flat: Variant = []
	if typeof(value) >= TYPE_PACKED_BYTE_ARRAY and typeof(value) <= TYPE_PACKED_FLOAT64_ARRAY:
		# The game may fill the same array again for the next row.
		flat = value.duplicate()
	elif not _flatten([value], flat):
		return "must hold only numbers, bools, vectors and arrays of them, but is " + str(value).left(200)
	if flat.size() != size:
		return "has %d numbers, but its space has %d" % [flat.size(), size]
	into.append(flat)
	if dtype == Tensor.Dtype.FLOAT32 or (dtype == Tensor.Dtype.UINT8 and flat is PackedByteArray):
		return ""
	return _check_integers(flat)


## Packing would round or wrap these without a word.
func _check_integers(flat: Variant) -> String:
	for index in size:
		var count := choices[index] if choices else 2 if kind == Kind.MULTI_BINARY else 256
		var number := float(flat[index])
		if number != floorf(number) or number < 0 or number >= count:
			return "holds %s where its space has a whole number from 0 to %d" % [flat[index], count - 1]
	return ""


static func _flatten(items: Variant, flat: Array) -> bool:
	for item: Variant in items:
		if item is float or item is int or item is bool:
			flat.append(item)
		elif Values.is_list(item):
			if not _flatten(item, flat):
				return false
		else:
			var components := Values.components(item)
			if components.is_empty():
				return false
			flat.append_array(components)
	return true

extends RefCounted
## Plain data (parameters, reset options and info) to and from the schema's Value.

const Faults := preload("faults.gd")
const Reader := preload("proto_reader.gd")
const Tensor := preload("tensor.gd")
const Writer := preload("proto_writer.gd")

const MAX_NESTING := 16


## A tensor becomes a flat packed array.
static func decode(value: Reader, attachment: PackedByteArray) -> Variant:
	var decoded: Variant = null
	if value.has(1):
		decoded = value.integer(1) != 0
	elif value.has(2):
		decoded = value.signed(2)
	elif value.has(3):
		decoded = value.number(3)
	elif value.has(4):
		decoded = value.text(4)
	elif value.has(5):
		decoded = Tensor.read(value.message(5), attachment).numbers()
	elif value.has(6):
		decoded = []
		for item in value.message(6).messages(1):
			decoded.append(decode(item, attachment))
	elif value.has(7):
		decoded = decode_named(value.message(7).messages(1), attachment)
	return decoded


static func decode_named(fields: Array[Reader], attachment: PackedByteArray) -> Dictionary:
	var found := {}
	for field in fields:
		found[field.text(1)] = decode(field.message(2), attachment)
	return found


static func encode(value: Variant, depth := 0) -> Writer:
	var message := Writer.new()
	if depth > MAX_NESTING:
		Faults.report("an info value nests deeper than the limit of %d" % MAX_NESTING)
	elif value is bool:
		message.integer(1, int(value))
	elif value is int:
		message.signed(2, value)
	elif value is float:
		message.number(3, value)
	elif value is String or value is StringName:
		message.text(4, value)
	elif value is Dictionary:
		message.message(7, _encode_fields(value, depth + 1))
	elif is_list(value) or not components(value).is_empty():
		message.message(6, _encode_items(value if is_list(value) else components(value), depth + 1))
	elif value != null:
		Faults.report("info cannot hold a value of the type %s" % type_string(typeof(value)))
	return message


static func is_list(value: Variant) -> bool:
	return typeof(value) >= TYPE_ARRAY


## The numbers in a vector, a quaternion or a color; none for anything else.
static func components(value: Variant) -> Array:
	match typeof(value):
		TYPE_VECTOR2, TYPE_VECTOR2I:
			return [value.x, value.y]
		TYPE_VECTOR3, TYPE_VECTOR3I:
			return [value.x, value.y, value.z]
		TYPE_VECTOR4, TYPE_VECTOR4I, TYPE_QUATERNION:
			return [value.x, value.y, value.z, value.w]
		TYPE_COLOR:
			return [value.r, value.g, value.b, value.a]
	return []


static func _encode_items(items: Variant, depth: int) -> Writer:
	var list := Writer.new()
	for item: Variant in items:
		list.message(1, encode(item, depth))
	return list


static func _encode_fields(fields: Dictionary, depth: int) -> Writer:
	var map := Writer.new()
	for key: Variant in fields:
		map.message(1, Writer.new().text(1, str(key)).message(2, encode(fields[key], depth)))
	return map

extends RefCounted
## Writes one protobuf message. Each method takes a field's number and returns the writer.

const Writer := preload("proto_writer.gd")

var data := PackedByteArray()


## An int32, int64, uint32, uint64, enum or bool.
func integer(field: int, value: int) -> Writer:
	_varint(field << 3)
	_varint(value)
	return self


## A sint64.
func signed(field: int, value: int) -> Writer:
	return integer(field, (value << 1) ^ (value >> 63))


## A repeated integer field.
func integers(field: int, values: Variant) -> Writer:
	for value: int in values:
		integer(field, value)
	return self


func number(field: int, value: float) -> Writer:
	_varint(field << 3 | 1)
	data.append_array(PackedFloat64Array([value]).to_byte_array())
	return self


func bytes(field: int, value: PackedByteArray) -> Writer:
	_varint(field << 3 | 2)
	_varint(value.size())
	data.append_array(value)
	return self


func text(field: int, value: String) -> Writer:
	return bytes(field, value.to_utf8_buffer())


func message(field: int, value: Writer) -> Writer:
	return bytes(field, value.data)


func _varint(value: int) -> void:
	while value & ~0x7F:
		data.append(value & 0x7F | 0x80)
		# GDScript has only an arithmetic shift.
		value = (value >> 7) & 0x01FF_FFFF_FFFF_FFFF
	data.append(value)

extends RefCounted
## Reads one protobuf message by field number. Fields that nobody asks for are skipped.

const Faults := preload("faults.gd")
const Reader := preload("proto_reader.gd")

var _fields: Dictionary[int, Array] = {}
var _data: PackedByteArray
var _at := 0


func _init(data := PackedByteArray(), is_message := true) -> void:
	_data = data
	while is_message and _at < data.size():
		var tag := _varint()
		_fields.get_or_add(tag >> 3, []).append(_payload(tag & 7))


func has(field: int) -> bool:
	return _fields.has(field)


func integer(field: int) -> int:
	return _fields[field][-1] if _fields.has(field) else 0


func signed(field: int) -> int:
	return _unzigzag(integer(field))


func number(field: int) -> float:
	return bytes(field).decode_double(0) if _fields.has(field) else 0.0


func bytes(field: int) -> PackedByteArray:
	return _fields[field][-1] if _fields.has(field) else PackedByteArray()


func text(field: int) -> String:
	return bytes(field).get_string_from_utf8()


func message(field: int) -> Reader:
	return Reader.new(bytes(field))


func messages(field: int) -> Array[Reader]:
	var found: Array[Reader] = []
	for data: PackedByteArray in _fields.get(field, []):
		found.append(Reader.new(data))
	return found


## A repeated integer field, packed or not.
func integers(field: int) -> PackedInt64Array:
	var found := PackedInt64Array()
	for item: Variant in _fields.get(field, []):
		if item is int:
			found.append(item)
		else:
			var packed := Reader.new(item, false)
			while packed._at < packed._data.size():
				found.append(packed._varint())
	return found


func signed_integers(field: int) -> PackedInt64Array:
	var found := integers(field)
	for index in found.size():
		found[index] = _unzigzag(found[index])
	return found


func _payload(wire_type: int) -> Variant:
	if wire_type == 0:
		return _varint()
	var size: int = _varint() if wire_type == 2 else 8 if wire_type == 1 else 4 if wire_type == 5 else -1
	if size < 0 or size > _data.size() - _at:
		_give_up()
		return PackedByteArray()
	_at += size
	return _data.slice(_at - size, _at)


func _varint() -> int:
	var value := 0
	var shift := 0
	while _at < _data.size() and shift < 64:
		var byte := _data[_at]
		_at += 1
		value |= (byte & 0x7F) << shift
		if byte < 0x80:
			return value
		shift += 7
	_give_up()
	return 0


func _give_up() -> void:
	Faults.report("the trainer sent a message that is not protobuf")
	_at = _data.size()


static func _unzigzag(value: int) -> int:
	return ((value >> 1) & 0x7FFF_FFFF_FFFF_FFFF) ^ -(value & 1)

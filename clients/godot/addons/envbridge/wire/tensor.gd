extends RefCounted
## An array as the wire carries it: a dtype, a shape and little-endian bytes.

enum Dtype { FLOAT32 = 1, FLOAT64, FLOAT16, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64, BOOL }

const Faults := preload("faults.gd")
const Reader := preload("proto_reader.gd")
const Tensor := preload("tensor.gd")
const Writer := preload("proto_writer.gd")

const ITEM_SIZES: Array[int] = [0, 4, 8, 2, 1, 2, 4, 8, 1, 2, 4, 8, 1]
const _SUFFIXES: Array[String] = [
	"", "float", "double", "half", "s8", "s16", "s32", "s64", "u8", "u16", "u32", "u64", "u8"
]

var dtype: int
var shape: PackedInt64Array
var data: PackedByteArray


func _init(of_dtype: int, of_shape: PackedInt64Array, of_data: PackedByteArray) -> void:
	dtype = of_dtype
	shape = of_shape
	data = of_data


static func read(message: Reader, attachment: PackedByteArray) -> Tensor:
	var offset := message.integer(4)
	var found := attachment.slice(offset, offset + message.integer(5)) if message.has(5) else message.bytes(3)
	var tensor := Tensor.new(message.integer(1), message.integers(2), found)
	if tensor.dtype not in Dtype.values() or found.size() != size_of(tensor.shape) * ITEM_SIZES[tensor.dtype]:
		Faults.report("the trainer sent a tensor whose dtype, shape and bytes do not agree")
		return Tensor.new(Dtype.UINT8, [0], [])
	return tensor


static func size_of(of_shape: PackedInt64Array) -> int:
	var size := 1
	for length in of_shape:
		size *= length
	return size


## The bytes of a flat array of numbers.
static func pack(as_dtype: int, values: Variant) -> PackedByteArray:
	match as_dtype:
		Dtype.FLOAT32:
			return _floats(values).to_byte_array()
		Dtype.FLOAT64:
			return PackedFloat64Array(Array(values)).to_byte_array()
		Dtype.INT64:
			return PackedInt64Array(Array(values)).to_byte_array()
		Dtype.INT32, Dtype.UINT32:
			return PackedInt32Array(Array(values)).to_byte_array()
	assert(ITEM_SIZES[as_dtype] == 1)
	return values if values is PackedByteArray else PackedByteArray(Array(values))


## The values, flat: a packed array of floats or of integers.
func numbers() -> Variant:
	match dtype:
		Dtype.FLOAT32:
			return data.to_float32_array()
		Dtype.FLOAT64:
			return data.to_float64_array()
		Dtype.INT64:
			return data.to_int64_array()
	var values := []
	var decode := Callable.create(data, "decode_" + _SUFFIXES[dtype])
	for offset in range(0, data.size(), ITEM_SIZES[dtype]):
		values.append(decode.call(offset))
	if dtype == Dtype.FLOAT16:
		return PackedFloat32Array(values)
	return PackedInt64Array(values)


## A message that holds the bytes.
func inline() -> Writer:
	return Writer.new().integer(1, dtype).integers(2, shape).bytes(3, data)


## A message that points to the bytes, which are added to the attachment.
func attached(attachment: PackedByteArray) -> Writer:
	var message := Writer.new().integer(1, dtype).integers(2, shape)
	message.integer(4, attachment.size()).integer(5, data.size())
	attachment.append_array(data)
	return message


static func _floats(values: Variant) -> PackedFloat32Array:
	return values if values is PackedFloat32Array else PackedFloat32Array(Array(values))

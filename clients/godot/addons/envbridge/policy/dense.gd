extends RefCounted
## One dense layer. It multiplies a block of four by four weights at a time, because each GDScript operation is slow.

var outputs: int

## For each four outputs, a block for each four inputs.
var _rows: Array[Array] = []
var _biases: PackedVector4Array
var _is_tanh: bool
var _is_relu: bool


## [param weights] has a row for each output.
func _init(weights: Array, biases: Array, activation := "identity") -> void:
	outputs = biases.size()
	_biases = _in_fours(PackedFloat32Array(biases))
	_is_tanh = activation == "tanh"
	_is_relu = activation == "relu"
	for first in range(0, outputs, 4):
		var rows: Array[PackedVector4Array] = []
		for output in range(first, first + 4):
			# The last row fills up the last block, and what it adds is cut off.
			rows.append(_in_fours(PackedFloat32Array(weights[mini(output, outputs - 1)])))
		_rows.append(_blocks(rows))


## The outputs for these inputs.
func apply(values: PackedFloat32Array) -> PackedFloat32Array:
	var fours := _in_fours(values)
	var count := fours.size()
	var result := PackedFloat32Array()
	for group in _rows.size():
		var blocks: Array[Projection] = _rows[group]
		var sum := _biases[group]
		for index in count:
			sum += blocks[index] * fours[index]
		if _is_tanh:
			sum = Vector4(tanh(sum.x), tanh(sum.y), tanh(sum.z), tanh(sum.w))
		elif _is_relu:
			sum = sum.maxf(0.0)
		result.append(sum.x)
		result.append(sum.y)
		result.append(sum.z)
		result.append(sum.w)
	result.resize(outputs)
	return result


static func _blocks(rows: Array[PackedVector4Array]) -> Array[Projection]:
	var blocks: Array[Projection] = []
	for index in rows[0].size():
		# A Projection is made of columns.
		var block := Projection()
		for column in 4:
			block[column] = Vector4(
				rows[0][index][column], rows[1][index][column], rows[2][index][column], rows[3][index][column]
			)
		blocks.append(block)
	return blocks


static func _in_fours(values: PackedFloat32Array) -> PackedVector4Array:
	var padded := values + PackedFloat32Array([0.0, 0.0, 0.0])
	var fours := PackedVector4Array()
	for index in range(0, values.size(), 4):
		fours.append(Vector4(padded[index], padded[index + 1], padded[index + 2], padded[index + 3]))
	return fours

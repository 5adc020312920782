extends RefCounted
## One dense layer. It multiplies four numbers at a time, because each GDScript operation is slow.

var outputs: int

var _rows: Array[PackedVector4Array] = []
var _biases: PackedFloat32Array
var _activation: String


func _init(data: Dictionary) -> void:
	for row: Array in data.weights:
		_rows.append(_in_fours(PackedFloat32Array(row)))
	_biases = PackedFloat32Array(data.biases)
	_activation = data.activation
	outputs = _rows.size()


## What is wrong with a layer that is to take this many inputs, or "".
static func check(data: Dictionary, inputs: int) -> String:
	if data.activation not in ["identity", "tanh", "relu"]:
		return 'has the unknown activation "%s"' % data.activation
	if data.weights.any(func(row: Array) -> bool: return row.size() != inputs):
		return "does not take %d inputs" % inputs
	return "" if data.weights.size() == data.biases.size() else "does not have a bias for each output"


func apply(values: PackedFloat32Array) -> PackedFloat32Array:
	var fours := _in_fours(values)
	var result := _biases.duplicate()
	for output in outputs:
		var row := _rows[output]
		var sum := result[output]
		for index in fours.size():
			sum += row[index].dot(fours[index])
		result[output] = tanh(sum) if _activation == "tanh" else maxf(sum, 0.0) if _activation == "relu" else sum
	return result


static func _in_fours(values: PackedFloat32Array) -> PackedVector4Array:
	var padded := values + PackedFloat32Array([0.0, 0.0, 0.0])
	var fours := PackedVector4Array()
	for index in range(0, values.size(), 4):
		fours.append(Vector4(padded[index], padded[index + 1], padded[index + 2], padded[index + 3]))
	return fours

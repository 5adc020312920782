extends RefCounted
## One convolution, as a dense layer that is run on each patch.
##
## Its images are in the order [row][column][channel], so that each row of a patch is one slice.

const Dense := preload("dense.gd")

## Why it cannot run, or "".
var problem := ""
## The columns, rows and channels of the image that it makes.
var output_size: Vector3i

var _input_size: Vector3i
var _kernel: Vector2i
var _stride: int
var _padding: int
var _dense: Dense


func _init(data: Dictionary, input_size: Vector3i) -> void:
	_input_size = input_size
	_kernel = Vector2i(data.weights[0][0][0].size(), data.weights[0][0].size())
	_stride = data.stride
	_padding = data.padding
	var room := Vector2i(input_size.x, input_size.y) + Vector2i.ONE * 2 * _padding - _kernel
	if data.weights[0].size() != input_size.z or data.weights.size() != data.biases.size():
		problem = "a convolution does not take %d channels, or lacks a bias for each output" % input_size.z
	elif _stride < 1 or _padding < 0 or _padding >= mini(_kernel.x, _kernel.y) or mini(room.x, room.y) < 0:
		problem = "a convolution's kernel, stride or padding does not fit its image"
	else:
		@warning_ignore("integer_division")
		output_size = Vector3i(room.x / _stride + 1, room.y / _stride + 1, data.biases.size())
		_dense = Dense.new(data.weights.map(_in_patch_order), data.biases, data.activation)


## The next image.
func apply(image: PackedFloat32Array) -> PackedFloat32Array:
	var padded := _padded(image)
	var channels := _input_size.z
	var row_size := (_input_size.x + 2 * _padding) * channels
	var result := PackedFloat32Array()
	for row in output_size.y:
		for column in output_size.x:
			var patch := PackedFloat32Array()
			for kernel_row in _kernel.y:
				var first := (row * _stride + kernel_row) * row_size + column * _stride * channels
				patch.append_array(padded.slice(first, first + _kernel.x * channels))
			result.append_array(_dense.apply(patch))
	return result


func _in_patch_order(weights: Array) -> Array:
	var ordered := []
	for row in _kernel.y:
		for column in _kernel.x:
			for channel: Array in weights:
				ordered.append(channel[row][column])
	return ordered


func _padded(image: PackedFloat32Array) -> PackedFloat32Array:
	var row_size := _input_size.x * _input_size.z
	var margin := _padding * _input_size.z
	var border := _padding * (row_size + 2 * margin)
	var padded := PackedFloat32Array()
	padded.resize(border)
	for row in _input_size.y:
		padded.resize(padded.size() + margin)
		padded.append_array(image.slice(row * row_size, (row + 1) * row_size))
		padded.resize(padded.size() + margin)
	padded.resize(padded.size() + border)
	return padded

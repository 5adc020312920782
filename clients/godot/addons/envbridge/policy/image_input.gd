extends "input.gd"
## An image, which goes through convolutions and then dense layers.

const Convolution := preload("convolution.gd")
const Layers := preload("layers.gd")

var _place: int
var _is_channels_first: bool
var _mean: PackedFloat64Array
var _deviation: PackedFloat64Array
var _convolutions: Array[Convolution] = []
var _layers: Layers


func _init(data: Dictionary, leaves: Dictionary[String, Space]) -> void:
	_place = _find(data.key, leaves)
	if problem:
		return
	var shape := leaves[data.key].shape
	if PackedInt64Array(data.shape) != shape or shape.size() not in [2, 3]:
		problem = 'its image "%s" is %s, and the agent\'s is %s' % [data.key, PackedInt64Array(data.shape), shape]
		return
	_is_channels_first = data.channels_first and shape.size() == 3
	_mean = data.mean
	_deviation = data.std
	var size := _size_of(shape)
	if _mean.size() != size.z or _deviation.size() != size.z:
		problem = 'its image "%s" lacks a mean and a std for each channel' % data.key
		return
	for convolution: Dictionary in data.convolutions:
		_convolutions.append(Convolution.new(convolution, size))
		size = _convolutions[-1].output_size
		problem = _convolutions[-1].problem
		if problem:
			return
	_layers = Layers.new(data.layers, size.x * size.y * size.z)
	problem = _layers.problem
	width = _layers.width


func add(observation: Array, into: PackedFloat32Array) -> void:
	var image := _normalised(observation[_place])
	for convolution in _convolutions:
		image = convolution.apply(image)
	var channels := _convolutions[-1].output_size.z
	var by_channel := PackedFloat32Array()
	for channel in channels:
		for index in range(channel, image.size(), channels):
			by_channel.append(image[index])
	into.append_array(_layers.apply(by_channel))


## Columns, rows and channels.
func _size_of(shape: PackedInt64Array) -> Vector3i:
	if _is_channels_first:
		return Vector3i(shape[2], shape[1], shape[0])
	return Vector3i(shape[1], shape[0], shape[2] if shape.size() == 3 else 1)


## With the channels last.
func _normalised(pixels: Variant) -> PackedFloat32Array:
	var image := PackedFloat32Array()
	image.resize(pixels.size())
	var channels := _mean.size()
	var source := 0
	for channel in channels:
		for index in range(channel, image.size(), channels):
			image[index] = (
				(float(pixels[source if _is_channels_first else index]) - _mean[channel]) / _deviation[channel]
			)
			source += 1
	return image

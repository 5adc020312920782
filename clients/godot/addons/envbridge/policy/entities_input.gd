extends "input.gd"
## A list of entities. Each goes through the same layers, and their rows are pooled.

const Layers := preload("layers.gd")
const PlainInput := preload("plain_input.gd")

var _length_place: int
var _parts: Array[PlainInput] = []
var _layers: Layers
var _pools: PackedStringArray


func _init(data: Dictionary, leaves: Dictionary[String, Space]) -> void:
	_length_place = _find(data.key + "/length", leaves)
	if problem:
		return
	var lengths := leaves[data.key + "/length"].choices
	if lengths.size() != 1 or lengths[0] < 2:
		problem = 'its observation "%s" is a list of entities, and the agent\'s is not' % data.key
		return
	var item_width := 0
	for part: Dictionary in data.inputs:
		_parts.append(PlainInput.new(part, leaves, data.key + "/items", lengths[0] - 1))
		item_width += _parts[-1].width
		problem = _parts[-1].problem
		if problem:
			return
	_layers = Layers.new(data.layers, item_width)
	_pools = data.pools
	problem = _layers.problem
	width = _layers.width * _pools.size()


func add(observation: Array, into: PackedFloat32Array) -> void:
	var length := int(observation[_length_place][0])
	var sums := PackedFloat64Array()
	sums.resize(_layers.width)
	var largest := sums.duplicate()
	for item in length:
		var values := PackedFloat32Array()
		for part in _parts:
			part.add(observation, values, item)
		var row := _layers.apply(values)
		for index in row.size():
			sums[index] += row[index]
			largest[index] = row[index] if item == 0 else maxf(largest[index], row[index])
	for pool in _pools:
		var divisor := maxi(length, 1) if pool == "mean" else 1
		for value in largest if pool == "max" else sums:
			into.append(value / divisor)

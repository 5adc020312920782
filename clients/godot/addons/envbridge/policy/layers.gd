extends RefCounted
## Layers that run one after another.

const Dense := preload("dense.gd")
const Gru := preload("gru.gd")

## Why they cannot run, or "".
var problem := ""
## How many numbers come out.
var width: int

var _layers: Array[RefCounted] = []


func _init(layers: Array, inputs: int) -> void:
	width = inputs
	for data: Dictionary in layers:
		var is_gru: bool = data.get("kind") == "gru"
		var flaw := _check_gru(data) if is_gru else _check(data.weights, data.biases, width)
		if flaw:
			problem = "its layer %d %s" % [_layers.size(), flaw]
			return
		_layers.append(Gru.new(data) if is_gru else Dense.new(data.weights, data.biases, data.activation))
		width = _layers[-1].outputs


## The last layer's outputs. A layer with memory keeps its state in [param memory].
func apply(values: PackedFloat32Array, memory := PackedFloat32Array()) -> PackedFloat32Array:
	for layer in _layers:
		values = layer.apply(values, memory) if layer is Gru else layer.apply(values)
	return values


func _check_gru(data: Dictionary) -> String:
	if _layers.any(func(layer: RefCounted) -> bool: return layer is Gru):
		return "is a second one with memory"
	if data.input_biases.size() != 3 * data["size"] or data.state_biases.size() != 3 * data["size"]:
		return "does not have three biases for each number of its memory"
	var flaw := _check(data.input_weights, data.input_biases, width)
	return flaw if flaw else _check(data.state_weights, data.state_biases, data["size"])


static func _check(weights: Array, biases: Array, inputs: int) -> String:
	if weights.any(func(row: Array) -> bool: return row.size() != inputs):
		return "does not take %d inputs" % inputs
	return "" if weights.size() == biases.size() else "does not have a bias for each output"

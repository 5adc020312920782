extends RefCounted
## A layer with memory, as torch's GRUCell.

const Dense := preload("dense.gd")

var outputs: int

var _from_input: Dense
var _from_state: Dense


func _init(data: Dictionary) -> void:
	outputs = data["size"]
	_from_input = Dense.new(data.input_weights, data.input_biases)
	_from_state = Dense.new(data.state_weights, data.state_biases)


## Moves [param state] on, and returns it. It is empty at an episode's start.
func apply(values: PackedFloat32Array, state: PackedFloat32Array) -> PackedFloat32Array:
	state.resize(outputs)
	var seen := _from_input.apply(values)
	var recalled := _from_state.apply(state)
	for index in outputs:
		var reset := _sigmoid(seen[index] + recalled[index])
		var update := _sigmoid(seen[outputs + index] + recalled[outputs + index])
		var candidate := tanh(seen[2 * outputs + index] + reset * recalled[2 * outputs + index])
		state[index] = lerpf(candidate, state[index], update)
	return state


static func _sigmoid(value: float) -> float:
	return 1.0 / (1.0 + exp(-value))

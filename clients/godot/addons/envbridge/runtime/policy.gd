extends RefCounted
## Runs a weights file from `envbridge export`. docs/export.md gives the format.

const Faults := preload("../wire/faults.gd")
const Layer := preload("policy_layer.gd")
const Space := preload("../env_space.gd")

const FORMAT := "envbridge-weights"
const VERSION := 1

const _FIELDS := {
	"input": {"numbers": ["key", "size", "mean", "std", "clip"], "choices": ["key", "sizes", "starts"]},
	"layer": {"": ["weights", "biases", "activation"]},
	"action": {"numbers": ["low", "high"], "choices": ["sizes", "starts"], "flags": []},
}

var is_usable := false

var _inputs: Array
## For each input, the position of its leaf in an observation.
var _places := PackedInt64Array()
var _layers: Array[Layer] = []
var _action: Dictionary


## Reports a fault unless the file fits these spaces.
func _init(file: JSON, observation_leaves: Dictionary[String, Space], action_space: Space) -> void:
	var problem := _check_format(file.data)
	if problem.is_empty():
		_inputs = file.data.inputs
		_action = file.data.action
		problem = _read_inputs(observation_leaves)
	if problem.is_empty():
		problem = _read_layers(file.data.layers)
	if problem.is_empty():
		problem = _check_action(action_space)
	is_usable = problem.is_empty()
	if not is_usable:
		Faults.report("cannot use the policy %s: %s" % [file.resource_path, problem])


## The flat action, for a flat array for each leaf of the observation. The mask may be empty.
func act(observation: Array, mask: PackedByteArray) -> Array:
	var values := PackedFloat32Array()
	for index in _inputs.size():
		_add_input(_inputs[index], observation[_places[index]], values)
	for layer in _layers:
		values = layer.apply(values)
	if _action.kind == "choices":
		return _choose(values, mask)
	var action := []
	for index in values.size():
		if _action.kind == "flags":
			action.append(int(values[index] > 0.0))
		elif _action.low == null:
			action.append(values[index])
		else:
			action.append(clampf(values[index], _action.low[index], _action.high[index]))
	return action


func _add_input(input: Dictionary, flat: Variant, values: PackedFloat32Array) -> void:
	if input.kind == "choices":
		for index: int in flat.size():
			for choice in int(input.sizes[index]):
				values.append(float(int(flat[index]) - int(input.starts[index]) == choice))
		return
	var clip: float = INF if input.clip == null else input.clip
	var mean: Array = input.mean
	var deviation: Array = input.std
	for index: int in flat.size():
		values.append(clampf((float(flat[index]) - mean[index]) / deviation[index], -clip, clip))


func _choose(scores: PackedFloat32Array, mask: PackedByteArray) -> Array:
	var action := []
	var first := 0
	for count: int in _action.sizes:
		var best := -1
		for place in range(first, first + count):
			if (mask.is_empty() or mask[place]) and (best < 0 or scores[place] > scores[best]):
				best = place
		action.append(maxi(best - first, 0) + int(_action.starts[action.size()]))
		first += count
	return action


func _check_format(data: Variant) -> String:
	if not (data is Dictionary and str(data.get("format")) == FORMAT and data.get("version") is float):
		return "it is not a weights file from `envbridge export`"
	if data.version > VERSION:
		return "it has version %d and this add-on reads up to %d; upgrade the add-on" % [data.version, VERSION]
	if not (data.get("inputs") is Array and data.get("layers") is Array):
		return "it lacks its inputs or its layers"
	var parts := {"input": data.inputs, "layer": data.layers, "action": [data.get("action")]}
	for name: String in parts:
		for part: Variant in parts[name]:
			var problem := _check_fields(name, part)
			if problem:
				return problem
	return ""


func _check_fields(name: String, part: Variant) -> String:
	if part is not Dictionary:
		return "it has no %s, or one that is not an object" % name
	var fields: Variant = _FIELDS[name].get(part.get("kind", ""))
	if fields == null:
		return 'it has an %s of the unknown kind "%s"' % [name, part.get("kind", "")]
	return "" if part.has_all(fields) else "each %s of its kind needs the fields %s" % [name, fields]


func _read_inputs(leaves: Dictionary[String, Space]) -> String:
	for input: Dictionary in _inputs:
		var leaf: Space = leaves.get(input.key)
		if leaf == null:
			return 'it reads the observation "%s", and the agent has %s' % [input.key, leaves.keys()]
		if input.kind == "numbers" and int(input.size) != leaf.size:
			return 'its observation "%s" has %d numbers, and the agent\'s has %d' % [input.key, input.size, leaf.size]
		if PackedInt64Array(input.get("sizes", [])) != leaf.choices:
			return 'its observation "%s" has other choices than the agent\'s' % input.key
		_places.append(leaves.keys().find(input.key))
	return ""


func _read_layers(layers: Array) -> String:
	var width := 0
	for input: Dictionary in _inputs:
		width += int(input.size) if input.kind == "numbers" else Space.multi_discrete(input.sizes).choice_count()
	for data: Dictionary in layers:
		var problem := Layer.check(data, width)
		if problem:
			return "its layer %d %s" % [_layers.size(), problem]
		_layers.append(Layer.new(data))
		width = _layers[-1].outputs
	return "" if _layers else "it has no layers"


func _check_action(space: Space) -> String:
	var kinds := {Space.Kind.BOX: "numbers", Space.Kind.MULTI_BINARY: "flags", Space.Kind.DICT: ""}
	var outputs := space.choice_count() if space.choices else space.size
	if _action.kind != kinds.get(space.kind, "choices") or _layers[-1].outputs != outputs:
		return 'its action (%d outputs of the kind "%s") is not the agent\'s' % [_layers[-1].outputs, _action.kind]
	if PackedInt64Array(_action.get("sizes", [])) != space.choices:
		return "its action has other choices than the agent's"
	return ""

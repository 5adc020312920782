extends RefCounted
## Runs a weights file from `envbridge export`. docs/reference/policy-files.md gives the format.

const EntitiesInput := preload("../policy/entities_input.gd")
const Faults := preload("../wire/faults.gd")
const Format := preload("../policy/format.gd")
const Head := preload("../policy/head.gd")
const ImageInput := preload("../policy/image_input.gd")
const Layers := preload("../policy/layers.gd")
const NetworkInput := preload("../policy/input.gd")
const PlainInput := preload("../policy/plain_input.gd")
const Space := preload("../env_space.gd")

var is_usable := false

var _path: String
var _inputs: Array[NetworkInput] = []
var _layers: Layers
## In the order of the action space's leaves.
var _heads: Array[Head] = []
var _own_memory := PackedFloat32Array()


## Reports a fault unless the file fits these spaces. [param behavior] picks from a file that has several.
func _init(file: JSON, observation_leaves: Dictionary[String, Space], action_space: Space, behavior := "agent") -> void:
	_path = file.resource_path
	var problem := Format.check(file.data, behavior)
	if problem.is_empty():
		problem = _read(Format.network(file.data, behavior), observation_leaves, action_space)
	is_usable = problem.is_empty()
	if not is_usable:
		Faults.report("cannot use the policy %s: %s" % [_path, problem])


## The likeliest action, with its leaves joined. This is for one agent and one episode, whose memory it keeps.
func act(observation: Array, mask: PackedByteArray) -> Array:
	var joined := []
	for leaf: Array in decide(observation, mask, _own_memory):
		joined.append_array(leaf)
	return joined


## A flat array for each leaf of the action, for one for each leaf of the observation; none after a fault.
##
## The mask may be empty. [param memory] is the agent's, is changed, and is empty at an episode's start.
## With an [param rng] the action is drawn, and is otherwise the likeliest.
func decide(
	observation: Array, mask: PackedByteArray, memory: PackedFloat32Array, rng: RandomNumberGenerator = null
) -> Array:
	var values := PackedFloat32Array()
	for input in _inputs:
		input.add(observation, values)
	var outputs := _layers.apply(values, memory)
	var action := []
	for head in _heads:
		if rng != null and not head.can_sample:
			Faults.report("the policy %s has no std to sample with; turn off sample_actions" % _path)
			return []
		action.append(head.decode(outputs, mask, rng))
	return action


func _read(network: Dictionary, observation_leaves: Dictionary[String, Space], action_space: Space) -> String:
	var width := 0
	for data: Dictionary in network.inputs:
		var type: GDScript = {"image": ImageInput, "entities": EntitiesInput}.get(data.kind, PlainInput)
		var input: NetworkInput = type.new(data, observation_leaves)
		if input.problem:
			return input.problem
		_inputs.append(input)
		width += input.width
	_layers = Layers.new(network.layers, width)
	return _layers.problem if _layers.problem else _read_heads(network.actions, action_space.leaves())


func _read_heads(actions: Array, leaves: Dictionary[String, Space]) -> String:
	var keys := actions.map(func(action: Dictionary) -> String: return action.key)
	if keys.size() != leaves.size() or not leaves.keys().all(keys.has):
		return "its action, with the parts %s, is not the agent's, which has %s" % [keys, leaves.keys()]
	_heads.resize(leaves.size())
	var width := 0
	for data: Dictionary in actions:
		var head := Head.new(data, leaves, width)
		if head.problem:
			return head.problem
		_heads[leaves.keys().find(data.key)] = head
		width += head.width
	if width != _layers.width:
		return "its action (%d outputs) is not the agent's (%d)" % [_layers.width, width]
	return ""

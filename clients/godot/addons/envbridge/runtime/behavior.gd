extends RefCounted
## The agents of one behavior: its spaces, its slots, and who is in them.

const Agent := preload("../env_agent.gd")
const Episode := preload("episode.gd")
const Faults := preload("../wire/faults.gd")
const ObservationStack := preload("observation_stack.gd")
const Response := preload("../wire/response.gd")
const Space := preload("../env_space.gd")
const Tensor := preload("../wire/tensor.gd")

const STATE_KEY := "state"

var name: String
var index: int
var observation_space: Space
var action_space: Space
var observation_leaves: Dictionary[String, Space]
var action_leaves: Dictionary[String, Space]
## Null without masks.
var mask_space: Space
var has_info := false
var has_deciding := false
var has_controls := false
## The team of each of its seats in an arena.
var seats := PackedStringArray()
## Slots below this are in arenas.
var seated := 0
## Null where a slot is empty.
var slots: Array[Episode] = []
## Its agents in the order of their slots. It is replaced and never changed, so a callback may free one in a loop.
var present: Array[Episode] = []
## False if its first agent declared no usable spaces.
var is_valid := false

var _has_state: bool
var _observed: Array[Space] = []
## The space of one observation, before any stacking.
var _single_space: Space
## Null without stacking.
var _stack: ObservationStack
## Whether each leaf of the observation is floats that come straight from _observe or from one sensor.
var _is_plain := false
var _signature: Array


func _init(model: Agent, at_index: int) -> void:
	name = model.behavior
	index = at_index
	_has_state = model._observation_space() != null
	_single_space = _observation_space_of(model)
	if _single_space != null and model.stacked_observations > 1:
		_stack = ObservationStack.new(_single_space, model.stacked_observations)
	observation_space = _single_space if _stack == null else _stack.space
	action_space = model._action_space()
	if observation_space == null:
		Faults.report("%s observes nothing; set its observation_size or its sensors" % label(model))
	elif action_space == null:
		Faults.report("%s has no actions; set its continuous_actions or discrete_actions" % label(model))
	else:
		observation_leaves = observation_space.leaves()
		_observed.assign(observation_leaves.values())
		action_leaves = action_space.leaves()
		mask_space = (Space.multi_binary(action_space.choice_count()) if model.overrides("_mask") else null)
		has_controls = model.overrides("_controls")
		_signature = _signature_of(model)
		_is_plain = _stack == null and _has_plain_observation(model)
		is_valid = has_form_of(model)


static func label(node: Node) -> String:
	return str(node.get_path()) if node.is_inside_tree() else str(node.name)


## Whether the agent is of the form that this behavior declared.
func has_form_of(agent: Agent) -> bool:
	has_info = has_info or agent.overrides("_info")
	has_deciding = has_deciding or agent.overrides("_deciding")
	return _signature_of(agent) == _signature


## The same, and a fault if not.
func fits(agent: Agent) -> bool:
	if has_form_of(agent):
		return true
	Faults.report('%s has other spaces or masks than the first agent of the behavior "%s"' % [label(agent), name])
	return false


func add(episode: Episode) -> void:
	if episode.slot >= 0:
		slots[episode.slot] = episode
	var place := present.bsearch_custom(episode, _has_lower_slot, false)
	present = present.duplicate()
	present.insert(place, episode)


func remove(episode: Episode) -> void:
	if episode.slot >= 0:
		slots[episode.slot] = null
	present = present.duplicate()
	present.erase(episode)


## The lowest empty slot for a member of this team in this arena, or for an agent in none (-1); -1 if full.
func free_slot(arena: int, team: String) -> int:
	if arena < 0:
		return slots.find(null, seated)
	for seat in seats.size():
		if seats[seat] == team and slots[arena * seats.size() + seat] == null:
			return arena * seats.size() + seat
	return -1


## A flat array for each leaf of the observation, or none after a fault.
func observe(agent: Agent) -> Array:
	var flat := _observe_once(agent)
	return flat if _stack == null or flat.is_empty() else _stack.push(flat, agent.episode)


## Adds these agents' observations to the bytes of each leaf.
func pack_observations(episodes: Array[Episode], columns: Array[PackedByteArray]) -> void:
	if _is_plain:
		for leaf in _observed.size():
			columns[leaf].append_array(_floats_of(episodes, leaf).to_byte_array())
		return
	for episode in episodes:
		var flat := observe(episode.node)
		for leaf in flat.size():
			columns[leaf].append_array(Tensor.pack(_observed[leaf].dtype, flat[leaf]))


## Puts each of a trainer's actions, as _act takes it, at its agent's slot.
func unpack_actions(actions: Response.Actions, by_slot: Array) -> void:
	var kind := action_space.kind
	var row := 0
	if kind != Space.Kind.DICT:
		var numbers: Variant = actions.columns[""].numbers()
		var size := action_space.size
		for id in actions.ids:
			by_slot[id] = numbers[row] if kind == Space.Kind.DISCRETE else numbers.slice(row * size, (row + 1) * size)
			row += 1
		return
	var leaves := action_leaves.values()
	var columns := action_leaves.keys().map(func(key: String) -> Variant: return actions.columns[key].numbers())
	for id in actions.ids:
		var flat := []
		for leaf in leaves.size():
			flat.append(columns[leaf].slice(row * leaves[leaf].size, (row + 1) * leaves[leaf].size))
		by_slot[id] = action_space.join(flat)
		row += 1


## A flag for each choice, or none without masks or after a fault.
func mask(agent: Agent) -> PackedByteArray:
	var flat := [] if mask_space == null else split(mask_space, agent._mask(), agent, "_mask()")
	return PackedByteArray(Array(flat[0]) if flat else [])


## The player's action in the form that a trainer's has, or null if there is none.
func controls(agent: Agent) -> Variant:
	var given: Variant = agent._controls()
	var flat := [] if given == null else split(action_space, given, agent, "_controls()")
	return action_from(flat) if flat else null


## An action as _act takes it, from a flat array for each leaf.
func action_from(flat: Array) -> Variant:
	var typed := []
	for leaf: Space in action_leaves.values():
		var numbers := Array(flat[typed.size()])
		if leaf.dtype == Space.Tensor.Dtype.FLOAT32:
			typed.append(PackedFloat32Array(numbers))
		else:
			typed.append(PackedInt64Array(numbers))
	return action_space.join(typed)


static func split(space: Space, value: Variant, source: Node, what: String) -> Array:
	var flat := []
	var problem := space.split(value, flat)
	if problem.is_empty():
		return flat
	Faults.report("%s: its %s %s" % [label(source), what, problem])
	return []


func _observe_once(agent: Agent) -> Array:
	if agent.sensors.is_empty():
		return split(_single_space, agent._observe(), agent, "_observe()")
	var observation := {STATE_KEY: agent._observe()} if _has_state else {}
	for sensor in agent.sensors:
		observation[String(sensor.name)] = sensor.call("read")
	return split(_single_space, observation, agent, "observation")


## One plain leaf of these agents' observations, one after another.
func _floats_of(episodes: Array[Episode], leaf: int) -> PackedFloat32Array:
	var space := _observed[leaf]
	var floats := PackedFloat32Array()
	var sensor := leaf - int(_has_state)
	var width := space.size
	var size := 0
	for episode in episodes:
		var agent: Variant = episode.node
		var value: Variant = agent._observe() if sensor < 0 else agent.sensors[sensor].read()
		size += width
		if value is PackedFloat32Array and value.size() == width:
			floats.append_array(value)
		elif not Space.append_floats(value, floats) or floats.size() != size:
			# The long way round says what is wrong.
			split(space, value, agent, "_observe()" if sensor < 0 else "sensor %s" % agent.sensors[sensor].name)
			floats.resize(size)
	return floats


func _has_plain_observation(model: Agent) -> bool:
	var parts := [observation_space] if model.sensors.is_empty() else observation_space.entries.values()
	return parts.all(func(part: Space) -> bool: return part.dtype == Tensor.Dtype.FLOAT32)


## Those with no slot come last.
static func _has_lower_slot(one: Episode, other: Episode) -> bool:
	return one.slot >= 0 and (one.slot < other.slot or other.slot < 0)


func _signature_of(agent: Agent) -> Array:
	var signature: Array = [agent.overrides("_mask"), agent.stacked_observations]
	for space: Space in [_observation_space_of(agent), agent._action_space()]:
		signature.append(PackedByteArray() if space == null else space.encode().data)
	return signature


func _observation_space_of(agent: Agent) -> Space:
	var own := agent._observation_space()
	if agent.sensors.is_empty():
		return own
	var entries := {} if own == null else {STATE_KEY: own}
	for sensor in agent.sensors:
		if sensor == null or not (sensor.has_method("space") and sensor.has_method("read")):
			Faults.report("%s has an entry in its sensors that is not a sensor" % label(agent))
		elif entries.has(String(sensor.name)):
			Faults.report('%s observes two things named "%s"; rename a sensor' % [label(agent), sensor.name])
		else:
			entries[String(sensor.name)] = sensor.call("space")
	return Space.dict(entries)

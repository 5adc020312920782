extends "journal.gd"
## Writes what happens as the events of a tick.

const Census := preload("census.gd")
const Episodic := preload("episodic.gd")
const InfoColumns := preload("../wire/info_columns.gd")
const Space := preload("../env_space.gd")
const Tensor := preload("../wire/tensor.gd")
const Writer := preload("../wire/proto_writer.gd")

const _EVENTS := 4

## Whether rows say which action was in force, for a demonstration.
var reports_actions := false
var attachment := PackedByteArray()

var _census: Census
## Rows of the arenas' old episodes go first, so that those who die in this tick share its team rewards.
var _arena_events := Writer.new()
var _events := Writer.new()


func _init(census: Census) -> void:
	_census = census


## A Tick that has only its events.
func tick() -> Writer:
	var message := Writer.new()
	message.data = _arena_events.data + _events.data
	return message


func clear() -> void:
	attachment = PackedByteArray()
	_arena_events = Writer.new()
	_events = Writer.new()


func agents_added(crowd: Crowd, ids: PackedInt64Array) -> void:
	_add(_events, 1, Writer.new().integer(1, crowd.index).integers(2, ids))


func agent_removed(crowd: Crowd, id: int, reward: float, completion: int) -> void:
	_add(_events, 2, Writer.new().integer(1, crowd.index).integer(2, id).number(3, reward).integer(4, completion))


func agents_reset(crowd: Crowd, ids: PackedInt64Array) -> void:
	_add(_events, 3, Writer.new().integer(1, crowd.index).integers(2, ids))


func arena_reset(id: int) -> void:
	_add(_events, 5, Writer.new().integer(1, id))


func agent_rows(crowd: Crowd, agents: Array[Agent], are_final: bool) -> void:
	var count := agents.size()
	var batch := Writer.new().integer(1, crowd.index).integer(2, count)
	if count < crowd.slots.size():
		batch.message(3, _ids(agents))
	_add_columns(batch, 4, crowd.observation_leaves, agents.map(crowd.observe))
	var rewards := PackedFloat64Array()
	for agent in agents:
		rewards.append(0.0 if agent.episode.is_ending_late else agent.episode.owed)
	batch.message(5, _tensor(Tensor.Dtype.FLOAT64, [count], rewards.to_byte_array()))
	batch.message(6, _completions(agents, are_final))
	if crowd.mask_space != null:
		_add_masks(batch, crowd, agents)
	if crowd.has_info:
		_add_info(batch, 9, agents)
	if reports_actions:
		_add_columns(batch, 10, crowd.action_leaves, agents.map(_action_in_force.bind(crowd)))
	_add(_events, 4, batch)


func arena_rows(arenas: Array[Arena], are_final: bool) -> void:
	var batch := Writer.new().integer(1, arenas.size()).message(2, _ids(arenas))
	if _census.state_space != null:
		_add_columns(batch, 3, _census.state_space.leaves(), arenas.map(_state))
	var rewards := PackedFloat64Array()
	for arena in arenas:
		for team in _census.teams:
			rewards.append(arena.owed_to_teams[team])
	batch.message(4, _tensor(Tensor.Dtype.FLOAT64, [arenas.size(), _census.teams.size()], rewards.to_byte_array()))
	batch.message(5, _completions(arenas, are_final))
	_add_info(batch, 6, arenas)
	_add(_events if arenas[0].episode.is_fresh else _arena_events, 6, batch)


func _add(events: Writer, kind: int, event: Writer) -> void:
	events.message(_EVENTS, Writer.new().message(kind, event))


func _tensor(dtype: int, shape: PackedInt64Array, data: PackedByteArray) -> Writer:
	return Tensor.new(dtype, shape, data).attached(attachment)


func _ids(nodes: Array) -> Writer:
	var ids := PackedInt32Array()
	for node: Episodic in nodes:
		ids.append(node.slot)
	return _tensor(Tensor.Dtype.UINT32, [ids.size()], ids.to_byte_array())


func _completions(nodes: Array, are_final: bool) -> Writer:
	var completions := PackedByteArray()
	for node: Episodic in nodes:
		completions.append(node.episode.ending if are_final else 0)
	return _tensor(Tensor.Dtype.UINT8, [nodes.size()], completions)


## Each of the rows has a flat array for each leaf, or none after a fault.
func _add_columns(batch: Writer, field: int, leaves: Dictionary[String, Space], rows: Array) -> void:
	if rows.has([]):
		return
	var index := 0
	for key in leaves:
		var leaf := leaves[key]
		var data := PackedByteArray()
		for row: Array in rows:
			data.append_array(Tensor.pack(leaf.dtype, row[index]))
		var shape := PackedInt64Array([rows.size()]) + leaf.shape
		batch.message(field, Writer.new().text(1, key).message(2, _tensor(leaf.dtype, shape, data)))
		index += 1


func _add_masks(batch: Writer, crowd: Crowd, agents: Array[Agent]) -> void:
	var rows := agents.map(crowd.mask)
	var start := 0
	for key in crowd.action_leaves:
		var width := crowd.action_leaves[key].choice_count()
		var data := PackedByteArray()
		for row: PackedByteArray in rows:
			data.append_array(row.slice(start, start + width))
		if width:
			var mask := _tensor(Tensor.Dtype.BOOL, [rows.size(), width], data)
			batch.message(8, Writer.new().text(1, key).message(2, mask))
		start += width


func _add_info(batch: Writer, field: int, nodes: Array) -> void:
	var rows: Array[Dictionary] = []
	for node: Episodic in nodes:
		rows.append(node._info().duplicate(true))
	for column in InfoColumns.encode(rows):
		batch.message(field, column)


func _state(arena: Arena) -> Array:
	return Crowd.split(_census.state_space, arena._state(), arena, "_state()")


## Zeros before the episode's first action.
func _action_in_force(agent: Agent, crowd: Crowd) -> Array:
	if agent.episode.action != null:
		return Crowd.split(crowd.action_space, agent.episode.action, agent, "action")
	var flat := []
	for leaf: Space in crowd.action_leaves.values():
		var zeros := PackedByteArray()
		zeros.resize(leaf.size)
		flat.append(zeros)
	return flat

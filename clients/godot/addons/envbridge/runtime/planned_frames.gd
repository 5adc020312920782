extends RefCounted
## Steps and ticks in the fixed layout, which needs no protobuf. docs/reference/protocol.md gives the bytes.

const Census := preload("census.gd")
const Faults := preload("../wire/faults.gd")
const Response := preload("../wire/response.gd")
const Rows := preload("../wire/rows.gd")
const Space := preload("../env_space.gd")
const Tensor := preload("../wire/tensor.gd")
const TickJournal := preload("tick_journal.gd")

const TICK_HEADER := 16

const _STEP_NUMBER := 8
const _STEP_HEADER := 10
const _ORDER_ACTION := 1
const _ORDER_RESET := 2
const _ORDER_TRUNCATE := 4
const _ORDER_SEED := 8
const _STATUS_NO_LATE_ROW := 4
const _STATUS_RESET := 8
const _STATUS_EARLY_ROW := 16
const _EARLY_COMPLETION_SHIFT := 5

var _census: Census
## The tables in the order of the wire: -1 for the arenas, if there are any, and then each behavior's index.
var _tables := PackedInt64Array()
var _sizes: Dictionary[int, int] = {}
## Where each table's bytes begin among all the tables'.
var _starts: Dictionary[int, int] = {}
var _total := 0
## For each table, the positions of its leaves in the order of their keys.
var _observation_order: Dictionary[int, Array] = {}
var _action_order: Dictionary[int, Array] = {}
## The latest step, and its bytes between its number and its actions. Most steps repeat those.
var _step: Response
var _orders := PackedByteArray()
## Its action tensors, and where the bytes of each begin and the last one's end.
var _columns: Array[Tensor] = []
var _bounds := PackedInt64Array()


func _init(census: Census) -> void:
	_census = census
	if census.arenas:
		_add_table(-1, census.arenas.size(), census.state_space.leaves().keys() if census.state_space else [])
	for behavior in census.behaviors:
		_add_table(behavior.index, behavior.slots.size(), behavior.observation_leaves.keys())
		_action_order[behavior.index] = by_key(behavior.action_leaves.keys())


## The result is good until the next call.
func decode_step(data: PackedByteArray) -> Response:
	if data.size() < _STEP_HEADER + _total:
		return _malformed(data)
	if _step == null or data.slice(_STEP_NUMBER, _bounds[0]) != _orders:
		_plan_step(data)
	if data.size() != _bounds[-1]:
		return _malformed(data)
	_step.number = data.decode_u64(0)
	for index in _columns.size():
		_columns[index].data = data.slice(_bounds[index], _bounds[index + 1])
	return _step


## The tick's bytes, or none if only an ordinary tick can say what happened.
func encode_tick(events: Array[Array], number: int, elapsed: float) -> PackedByteArray:
	# In the order of the wire: each table's early rows, and then each table's late rows.
	var blocks := []
	blocks.resize(2 * _tables.size())
	var data := PackedByteArray()
	data.resize(TICK_HEADER + _total)
	data.fill(_STATUS_NO_LATE_ROW)
	data.encode_u64(0, number)
	data.encode_double(8, elapsed)
	for event in events:
		if event[0] == TickJournal.Kind.AGENTS_RESET or event[0] == TickJournal.Kind.ARENAS_RESET:
			for id: int in event[2]:
				data[TICK_HEADER + _starts[event[1]] + id] |= _STATUS_RESET
			continue
		if event[0] == TickJournal.Kind.ADDED or event[0] == TickJournal.Kind.REMOVED:
			return []
		var rows: Rows = event[1]
		var place := _tables.find(rows.behavior) + (0 if rows.are_early else _tables.size())
		if blocks[place] != null or rows.actions or (rows.infos and rows.has_info()):
			return []
		blocks[place] = rows.sorted() if rows.are_early else rows
	for rows: Rows in blocks:
		if rows != null:
			_write_rows(rows, data)
	return data


func _add_table(table: int, size: int, keys: Array) -> void:
	_tables.append(table)
	_sizes[table] = size
	_starts[table] = _total
	_total += size
	_observation_order[table] = by_key(keys)


func _plan_step(data: PackedByteArray) -> void:
	_step = Response.new()
	_step.kind = Response.Kind.STEP
	_step.restart = data[_STEP_NUMBER] != 0
	var offset := _STEP_HEADER + _total
	for table in _tables:
		var orders := data.slice(_STEP_HEADER + _starts[table], _STEP_HEADER + _starts[table] + _sizes[table])
		var actions := Response.Actions.new(table)
		offset = _read_orders(orders, actions, data, offset)
		if actions.ids and table >= 0:
			_step.actions.append(actions)
	_orders = data.slice(_STEP_NUMBER, offset)
	_columns.clear()
	_bounds = [offset]
	for actions in _step.actions:
		_plan_columns(actions)


## Returns the offset after the seeds that it read.
func _read_orders(orders: PackedByteArray, actions: Response.Actions, data: PackedByteArray, offset: int) -> int:
	for id in orders.size():
		var order := orders[id]
		if order & _ORDER_ACTION:
			actions.ids.append(id)
		if order & _ORDER_TRUNCATE:
			_step.truncate.of_table(actions.behavior)[id] = Response.NO_SEED
		if order & _ORDER_RESET:
			var has_seed := order & _ORDER_SEED and offset + 8 <= data.size()
			_step.reset.of_table(actions.behavior)[id] = (data.decode_s64(offset) if has_seed else Response.NO_SEED)
		if order & _ORDER_SEED:
			offset += 8
	return offset


func _plan_columns(actions: Response.Actions) -> void:
	var leaves := _census.behaviors[actions.behavior].action_leaves
	var keys := leaves.keys()
	for position: int in _action_order[actions.behavior]:
		var leaf: Space = leaves[keys[position]]
		_columns.append(Tensor.new(leaf.dtype, [], []))
		_bounds.append(_bounds[-1] + actions.ids.size() * leaf.size * Tensor.ITEM_SIZES[leaf.dtype])
		actions.columns[keys[position]] = _columns[-1]


func _write_rows(rows: Rows, data: PackedByteArray) -> void:
	var start := TICK_HEADER + _starts[rows.behavior]
	if rows.are_early:
		for row in rows.ids.size():
			data[start + rows.ids[row]] |= (_STATUS_EARLY_ROW | rows.completions[row] << _EARLY_COMPLETION_SHIFT)
	else:
		for id in rows.ids:
			data[start + id] ^= _STATUS_NO_LATE_ROW
	data.append_array(rows.rewards.to_byte_array())
	for position: int in _observation_order[rows.behavior]:
		data.append_array(rows.columns[position])
	if rows.masks:
		for position: int in _action_order[rows.behavior]:
			data.append_array(rows.masks[position])


static func _malformed(data: PackedByteArray) -> Response:
	Faults.report("the trainer sent a planned step whose size does not agree with Hello")
	var step := Response.new()
	step.number = data.decode_u64(0) if data.size() >= _STEP_NUMBER else 0
	return step


## Code points sort as their UTF-8 bytes do.
static func by_key(keys: Array) -> Array:
	var sorted := keys.duplicate()
	sorted.sort()
	return sorted.map(func(key: String) -> int: return keys.find(key))

extends RefCounted
## Writes a journal's events as the schema's Tick, which can say anything.

const Census := preload("census.gd")
const InfoColumns := preload("../wire/info_columns.gd")
const Rows := preload("../wire/rows.gd")
const Space := preload("../env_space.gd")
const Tensor := preload("../wire/tensor.gd")
const TickJournal := preload("tick_journal.gd")
const Writer := preload("../wire/proto_writer.gd")

## The bytes that the latest tick's tensors point into.
var attachment := PackedByteArray()

var _census: Census


func _init(census: Census) -> void:
	_census = census


## A Tick that has only its events.
func encode(events: Array[Array]) -> Writer:
	attachment = PackedByteArray()
	var tick := Writer.new()
	for event in events:
		tick.message(4, Writer.new().message(event[0], _event(event)))
	return tick


func _event(event: Array) -> Writer:
	match event[0]:
		TickJournal.Kind.ROWS:
			return _batch(event[1])
		TickJournal.Kind.ARENA_ROWS:
			return _arena_batch(event[1])
		TickJournal.Kind.ARENAS_RESET:
			return Writer.new().integers(1, event[2])
		TickJournal.Kind.REMOVED:
			return Writer.new().integer(1, event[1]).integers(2, event[2]).number(3, event[3]).integer(4, event[4])
	return Writer.new().integer(1, event[1]).integers(2, event[2])


func _batch(rows: Rows) -> Writer:
	var behavior := _census.behaviors[rows.behavior]
	var count := rows.ids.size()
	var batch := Writer.new().integer(1, rows.behavior).integer(2, count)
	# Running rows are in the order of their slots, so a full set needs no ids.
	if rows.are_early or count < behavior.slots.size():
		batch.message(3, _tensor(Tensor.Dtype.UINT32, [count], rows.ids.to_byte_array()))
	_add_columns(batch, 4, behavior.observation_leaves, rows.columns, count)
	batch.message(5, _tensor(Tensor.Dtype.FLOAT64, [count], rows.rewards.to_byte_array()))
	batch.message(6, _tensor(Tensor.Dtype.UINT8, [count], rows.completions))
	var keys := behavior.action_leaves.keys()
	for leaf in rows.masks.size():
		var width := behavior.action_leaves[keys[leaf]].choice_count()
		if width:
			var mask := _tensor(Tensor.Dtype.BOOL, [count, width], rows.masks[leaf])
			batch.message(8, Writer.new().text(1, keys[leaf]).message(2, mask))
	for column in InfoColumns.encode(rows.infos):
		batch.message(9, column)
	_add_columns(batch, 10, behavior.action_leaves, rows.actions, count)
	return batch


func _arena_batch(rows: Rows) -> Writer:
	var count := rows.ids.size()
	var batch := Writer.new().integer(1, count)
	batch.message(2, _tensor(Tensor.Dtype.UINT32, [count], rows.ids.to_byte_array()))
	if _census.state_space != null:
		_add_columns(batch, 3, _census.state_space.leaves(), rows.columns, count)
	batch.message(4, _tensor(Tensor.Dtype.FLOAT64, [count, _census.teams.size()], rows.rewards.to_byte_array()))
	batch.message(5, _tensor(Tensor.Dtype.UINT8, [count], rows.completions))
	for column in InfoColumns.encode(rows.infos):
		batch.message(6, column)
	return batch


func _add_columns(
	batch: Writer, field: int, leaves: Dictionary[String, Space], columns: Array[PackedByteArray], count: int
) -> void:
	var keys := leaves.keys()
	for index in columns.size():
		var leaf := leaves[keys[index]]
		var tensor := _tensor(leaf.dtype, PackedInt64Array([count]) + leaf.shape, columns[index])
		batch.message(field, Writer.new().text(1, keys[index]).message(2, tensor))


func _tensor(dtype: int, shape: PackedInt64Array, data: PackedByteArray) -> Writer:
	return Tensor.new(dtype, shape, data).attached(attachment)

extends RefCounted
## Rows of one behavior's agents, or of arenas, as columns that are ready for the wire.

const Rows := preload("rows.gd")

## The behavior's index, or -1 for arenas.
var behavior: int
## Whether they come before the tick's resets: agents' final rows, and all rows of arenas' old episodes.
var are_early: bool
var ids := PackedInt32Array()
## For arenas, one for each team in each row.
var rewards := PackedFloat64Array()
var completions := PackedByteArray()
## The bytes of each leaf of the observation or the state, in the space's order.
var columns: Array[PackedByteArray] = []
## The bytes of each action leaf's mask. They are empty for a leaf with no choices.
var masks: Array[PackedByteArray] = []
## Empty, or one for each row.
var infos: Array[Dictionary] = []
## In a demonstration, the bytes of each leaf of the action in force.
var actions: Array[PackedByteArray] = []


func _init(of_behavior: int, leaves: int, as_early: bool) -> void:
	behavior = of_behavior
	are_early = as_early
	columns.resize(leaves)


func has_info() -> bool:
	return infos.count({}) < infos.size()


## The same rows in ascending order of id. Info and actions are left out.
func sorted() -> Rows:
	var ascending := ids.duplicate()
	ascending.sort()
	if ascending == ids:
		return self
	var result := Rows.new(behavior, columns.size(), are_early)
	result.ids = ascending
	result.masks.resize(masks.size())
	for id in ascending:
		var row := ids.find(id)
		result.rewards.append_array(_row_of(rewards, row))
		result.completions.append(completions[row])
		for leaf in columns.size():
			result.columns[leaf].append_array(_row_of(columns[leaf], row))
		for leaf in masks.size():
			result.masks[leaf].append_array(_row_of(masks[leaf], row))
	return result


func _row_of(column: Variant, row: int) -> Variant:
	@warning_ignore("integer_division")
	var width: int = column.size() / ids.size()
	return column.slice(row * width, (row + 1) * width)

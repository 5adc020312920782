extends RefCounted
## The short way to the commonest planned tick: nothing has happened, and every slot asks for a decision.
##
## It writes the same bytes as planned_frames.gd would, with no journal between the agents and the wire.

const Behavior := preload("behavior.gd")
const Census := preload("census.gd")
const PlannedFrames := preload("planned_frames.gd")

var _behavior: Behavior
## The header and the statuses, which are all 0.
var _start := PackedByteArray()
var _leaf_order: PackedInt64Array
## The bytes of each leaf. They are empty between ticks.
var _columns: Array[PackedByteArray] = []


func _init(census: Census) -> void:
	_behavior = census.behaviors[0]
	_start.resize(PlannedFrames.TICK_HEADER + _behavior.slots.size())
	_start.fill(0)
	_leaf_order = PlannedFrames.by_key(_behavior.observation_leaves.keys())
	_columns.resize(_leaf_order.size())


static func suits(census: Census) -> bool:
	return census.arenas.is_empty() and census.behaviors.size() == 1 and census.behaviors[0].mask_space == null


## Call this only for a step with no events. If not every slot asks, it calls no agent and returns no bytes.
func encode(number: int, elapsed: float) -> PackedByteArray:
	if _behavior.has_info or _behavior.has_deciding:
		return []
	var episodes := _behavior.slots
	for episode in episodes:
		if episode == null or not episode.counts or episode.is_truncating:
			return []
	var rewards := PackedFloat64Array()
	for episode in episodes:
		episode.is_asking = true
		rewards.append(episode.collect())
	_behavior.pack_observations(_behavior.present, _columns)
	var data := _start + rewards.to_byte_array()
	data.encode_u64(0, number)
	data.encode_double(8, elapsed)
	for leaf in _leaf_order:
		data.append_array(_columns[leaf])
		_columns[leaf].clear()
	return data

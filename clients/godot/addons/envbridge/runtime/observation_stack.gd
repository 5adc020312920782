extends RefCounted
## Shows an agent its latest few observations at once, oldest first, along the last axis of each Box.
##
## Those before an episode's start are zeros. Choices, flags and lists of entities are only the latest.

const Episode := preload("episode.gd")
const Space := preload("../env_space.gd")

## The space of the stacked observation.
var space: Space

var _count: int
## The length of the last axis, by the position of each leaf that is stacked.
var _widths: Dictionary[int, int] = {}


func _init(single: Space, count: int) -> void:
	_count = count
	space = _stacked(single)
	var singles := single.leaves().values()
	var stacks := space.leaves().values()
	for leaf in singles.size():
		if stacks[leaf] != singles[leaf]:
			_widths[leaf] = singles[leaf].shape[-1]


## Adds an observation, which is a flat array for each leaf, and returns the stacked one.
##
## It moves on once for each action that the agent is given, however often the agent is observed.
func push(observation: Array, episode: Episode) -> Array:
	var frames := episode.recent_observations
	frames[episode.steps] = observation
	for step: int in frames.keys():
		if step <= episode.steps - _count:
			frames.erase(step)
	var stacked := observation.duplicate()
	for leaf in _widths:
		var parts := []
		for step in range(episode.steps - _count + 1, episode.steps + 1):
			parts.append(Array(frames[step][leaf]) if frames.has(step) else _zeros(observation[leaf].size()))
		stacked[leaf] = _interleave(parts, _widths[leaf])
	return stacked


func _stacked(single: Space) -> Space:
	if single.kind == Space.Kind.DICT and single.item_space == null:
		var entries := {}
		for name: String in single.entries:
			entries[name] = _stacked(single.entries[name])
		return Space.dict(entries)
	if single.kind != Space.Kind.BOX or single.shape.is_empty():
		return single
	var shape := single.shape.duplicate()
	shape[-1] *= _count
	var low: Variant = _bound(single.low, single.shape[-1], minf)
	var high: Variant = _bound(single.high, single.shape[-1], maxf)
	var box := Space.box(shape, low, high)
	box.dtype = single.dtype
	return box


## A bound is widened to take in the zeros.
func _bound(bound: Variant, width: int, widen: Callable) -> Variant:
	if not Space.Values.is_list(bound):
		return widen.call(bound, 0.0)
	var parts := []
	parts.resize(_count)
	parts.fill(Array(bound).map(widen.bind(0.0)))
	return _interleave(parts, width)


static func _interleave(parts: Array, width: int) -> Array:
	var joined := []
	for first in range(0, parts[0].size(), width):
		for part: Array in parts:
			joined.append_array(part.slice(first, first + width))
	return joined


static func _zeros(size: int) -> Array:
	var zeros := []
	zeros.resize(size)
	zeros.fill(0)
	return zeros

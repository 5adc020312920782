extends RefCounted
## Turns some of a network's outputs into one leaf of the action.

const Space := preload("../env_space.gd")

## Why it does not fit the agent, or "".
var problem := ""
## How many outputs it takes.
var width: int
## The first of them.
var first_output: int
var can_sample: bool

var _kind: String
var _first_flag := 0
var _sizes: PackedInt64Array
var _starts: PackedInt64Array
var _low: PackedFloat64Array
var _high: PackedFloat64Array
var _deviation: PackedFloat64Array


func _init(data: Dictionary, leaves: Dictionary[String, Space], at_output: int) -> void:
	var leaf := leaves[data.key]
	first_output = at_output
	width = leaf.choice_count() if leaf.choices else leaf.size
	_kind = data.kind
	# The mask is in the order of the agent's leaves, which need not be the network's.
	for key: String in leaves.keys().slice(0, leaves.keys().find(data.key)):
		_first_flag += leaves[key].choice_count()
	if _kind == "choices":
		_sizes = data.sizes
		_starts = data.starts
	elif _kind != "flags":
		_low = _filled(data.low, -INF)
		_high = _filled(data.high, INF)
		_deviation = [] if data.get("std") == null else data.std
	can_sample = _kind in ["choices", "flags"] or _deviation.size() == width
	var size := Space.Tensor.size_of(data.get("shape", leaf.shape))
	if _kind not in _kinds_for(leaf) or size != leaf.size:
		problem = 'its action "%s" (%d of the kind "%s") is not the agent\'s' % [data.key, size, _kind]
	elif _sizes != leaf.choices or _starts.size() != _sizes.size():
		problem = "its action has other choices than the agent's"
	elif leaf.kind == Space.Kind.BOX and (_low.size() != width or _high.size() != width):
		problem = 'its action "%s" lacks a bound for some element' % data.key


## The flat action. It is drawn with [param rng], or is the likeliest if that is null. The mask may be empty.
func decode(outputs: PackedFloat32Array, mask: PackedByteArray, rng: RandomNumberGenerator) -> Array:
	var values := Array(outputs.slice(first_output, first_output + width))
	if rng != null:
		for index in width:
			values[index] += _noise(index, rng)
	if _kind == "choices":
		return _choose(values, mask)
	for index in width:
		if _kind == "flags":
			values[index] = int(values[index] > 0.0)
			continue
		var number := clampf(values[index], _low[index], _high[index])
		values[index] = number
		if _kind == "integers":
			values[index] = floori(number + 0.5)
	return values


func _choose(scores: Array, mask: PackedByteArray) -> Array:
	var action := []
	var first := 0
	for count in _sizes:
		var best := -1
		for place in range(first, first + count):
			if (mask.is_empty() or mask[_first_flag + place]) and (best < 0 or scores[place] > scores[best]):
				best = place
		action.append(maxi(best - first, 0) + _starts[action.size()])
		first += count
	return action


func _noise(index: int, rng: RandomNumberGenerator) -> float:
	if _kind in ["numbers", "integers"]:
		return rng.randfn(0.0, _deviation[index])
	# randf() can give 0 or 1, whose noise would be infinite.
	var uniform := (rng.randi() + 0.5) / (1 << 32)
	return -log(-log(uniform)) if _kind == "choices" else log(uniform / (1.0 - uniform))


func _filled(bounds: Variant, unbounded: float) -> PackedFloat64Array:
	if bounds != null:
		return bounds
	var filled := PackedFloat64Array()
	filled.resize(width)
	filled.fill(unbounded)
	return filled


static func _kinds_for(leaf: Space) -> PackedStringArray:
	if leaf.kind == Space.Kind.BOX:
		return ["numbers"] if leaf.dtype == Space.Tensor.Dtype.FLOAT32 else ["numbers", "integers"]
	return ["flags"] if leaf.kind == Space.Kind.MULTI_BINARY else ["choices"]

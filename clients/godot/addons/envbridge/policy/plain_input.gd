extends "input.gd"
## Normalised numbers, or one-hot choices. The leaf holds one value, or one for each item of a list.

var _place: int
var _size: int
## Empty for numbers.
var _choices: PackedInt64Array
var _starts: PackedInt64Array
var _mean: PackedFloat64Array
var _deviation: PackedFloat64Array
var _clip := INF


## In a list, [param prefix] is the key of its items, and [param items] is how many there can be.
func _init(data: Dictionary, leaves: Dictionary[String, Space], prefix := "", items := 1) -> void:
	var key: String = prefix + data.key
	_place = _find(key, leaves)
	if problem:
		return
	var leaf := leaves[key]
	@warning_ignore("integer_division")
	_size = leaf.size / items
	if data.kind == "choices":
		_choices = data.sizes
		_starts = data.starts
		width = Space.multi_discrete(_choices).choice_count()
	else:
		_mean = data.mean
		_deviation = data.std
		_clip = INF if data.clip == null else data.clip
		width = data["size"]
	if data.kind == "numbers" and width != _size:
		problem = 'its observation "%s" has %d numbers, and the agent\'s has %d' % [key, width, _size]
	elif _choices != leaf.choices.slice(0, _size):
		problem = 'its observation "%s" has other choices than the agent\'s' % key
	elif (_starts.size() if _choices else mini(_mean.size(), _deviation.size())) != _size:
		problem = 'its observation "%s" lacks a start, or a mean and a std, for some element' % key


## For an item of a list, [param item] says which.
func add(observation: Array, into: PackedFloat32Array, item := 0) -> void:
	var flat: Variant = observation[_place]
	var first := item * _size
	if _choices.is_empty():
		for index in _size:
			into.append(clampf((float(flat[first + index]) - _mean[index]) / _deviation[index], -_clip, _clip))
		return
	for index in _size:
		var chosen := int(flat[first + index]) - _starts[index]
		for choice in _choices[index]:
			into.append(float(choice == chosen))

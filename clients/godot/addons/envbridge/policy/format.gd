extends RefCounted
## Checks that a weights file has each field that docs/reference/policy-files.md gives it, and of the right type.

## A field's type is one of these, how many dimensions its array of numbers has, or the name of the parts that it lists.
enum { TEXT = -1, FLAG = -2, ACTIVATION = -3, POOLS = -4 }

const FORMAT := "envbridge-weights"
const VERSION := 2

const _NUMBERS := {"key": TEXT, "size": 0, "mean": 1, "std": 1, "clip": 0}
const _CHOICES := {"key": TEXT, "sizes": 1, "starts": 1}
const _IMAGE := {
	"key": TEXT,
	"shape": 1,
	"channels_first": FLAG,
	"mean": 1,
	"std": 1,
	"convolutions": "convolution",
	"layers": "input layer",
}
const _ENTITIES := {"key": TEXT, "inputs": "item input", "layers": "input layer", "pools": POOLS}
const _DENSE := {"weights": 2, "biases": 1, "activation": ACTIVATION}
const _GRU := {"size": 0, "input_weights": 2, "input_biases": 1, "state_weights": 2, "state_biases": 1}
const _BOX := {"key": TEXT, "shape": 1, "low": 1, "high": 1, "std": 1}
## The fields of each part, by its kind.
const _PARTS := {
	"network": {"": {"inputs": "input", "layers": "layer", "actions": "action"}},
	"input": {"numbers": _NUMBERS, "choices": _CHOICES, "image": _IMAGE, "entities": _ENTITIES},
	"item input": {"numbers": _NUMBERS, "choices": _CHOICES},
	"convolution": {"": {"weights": 4, "biases": 1, "stride": 0, "padding": 0, "activation": ACTIVATION}},
	"input layer": {"": _DENSE, "dense": _DENSE},
	"layer": {"": _DENSE, "dense": _DENSE, "gru": _GRU},
	"action": {"numbers": _BOX, "integers": _BOX, "choices": _CHOICES, "flags": {"key": TEXT, "shape": 1}},
}
const _MAY_BE_NULL: Array[String] = ["clip", "low", "high"]
const _MAY_BE_MISSING_IN_ACTION: Array[String] = ["shape", "std"]


## What is wrong with the file's network for this behavior, or "".
static func check(data: Variant, behavior: String) -> String:
	var problem := check_header(data, behavior)
	return problem if problem else _check_part("network", network(data, behavior))


## The same, short of looking into the network.
static func check_header(data: Variant, behavior: String) -> String:
	if not (data is Dictionary and str(data.get("format")) == FORMAT and _is_numbers(data.get("version"), 0)):
		return "it is not a weights file from `envbridge export`"
	if data.version > VERSION:
		return "it has version %d and this add-on reads up to %d; upgrade the add-on" % [data.version, VERSION]
	if data.get("behaviors") is Dictionary and data.behaviors.get(behavior) is not Dictionary:
		return 'it was trained for the behaviors %s, and not for "%s"' % [data.behaviors.keys(), behavior]
	return ""


## The inputs, layers and actions for this behavior, in the form of version 2.
static func network(data: Dictionary, behavior: String) -> Dictionary:
	if data.get("behaviors") is Dictionary:
		return data.behaviors[behavior]
	if data.version < 2 and data.get("action") is Dictionary:
		return data.merged({"actions": [data.action.merged({"key": ""}, true)]}, true)
	return data


static func _check_part(name: String, part: Variant) -> String:
	if part is not Dictionary:
		return "one of its %ss is not an object" % name
	var fields: Variant = _PARTS[name].get(part.get("kind", ""))
	if fields == null:
		return 'one of its %ss is of the unknown kind "%s"' % [name, part.get("kind", "")]
	for field: String in fields:
		if name == "action" and field in _MAY_BE_MISSING_IN_ACTION and not part.has(field):
			continue
		if not part.has(field):
			return "each %s of its kind needs the fields %s" % [name, fields.keys()]
		var may_be_null := field in _MAY_BE_NULL or (name == "action" and field == "std")
		var problem := "" if may_be_null and part[field] == null else _check_field(field, fields[field], part[field])
		if problem:
			return problem
	return ""


static func _check_field(field: String, type: Variant, value: Variant) -> String:
	var is_right: bool
	match type:
		TEXT:
			is_right = value is String
		FLAG:
			is_right = value is bool
		ACTIVATION:
			return "" if value in ["identity", "tanh", "relu"] else 'it has the unknown activation "%s"' % [value]
		POOLS:
			is_right = value is Array and value.all(func(pool: Variant) -> bool: return pool in ["mean", "max", "sum"])
		_ when type is String:
			return _check_parts(type, value)
		_:
			is_right = _is_numbers(value, type)
	return "" if is_right else 'a field "%s" is damaged' % field


static func _check_parts(name: String, parts: Variant) -> String:
	if parts is not Array or (parts.is_empty() and name != "input layer"):
		return "it has no %ss" % name
	for part: Variant in parts:
		var problem := _check_part(name, part)
		if problem:
			return problem
	return ""


## Whether it is a number, or a rectangular array of them with this many dimensions.
static func _is_numbers(value: Variant, dimensions: int) -> bool:
	var level := [value]
	for dimension in dimensions:
		var below := []
		for array: Variant in level:
			if array is not Array or array.size() != level[0].size() or (array.is_empty() and dimensions > 1):
				return false
			below.append_array(array)
		level = below
	for number: Variant in level:
		if not (number is float or number is int):
			return false
	return true

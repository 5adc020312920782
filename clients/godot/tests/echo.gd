extends "res://addons/envbridge/env_agent.gd"
## Observes its last action, in every kind of space, beside some constants.

var _last := {}


func _action_space() -> Space:
	var gears := Space.dict({"a/b": Space.discrete(3), "pair": Space.multi_discrete([2, 4])})
	return Space.dict({"thrust": Space.box([2, 2], -1.0, [1, 2, 3, 4]), "gears": gears, "lamps": Space.multi_binary(3)})


func _observation_space() -> Space:
	return Space.dict({"last": _action_space(), "mixed": Space.box([8]), "picture": Space.image(2, 1)})


func _observe() -> Variant:
	var mixed := [true, Vector2(2, 3), [Vector3i(4, 5, 6)], PackedFloat64Array([7.5]), 8]
	return {"last": _last, "mixed": mixed, "picture": PackedByteArray([0, 1, 2, 253, 254, 255])}


func _act(action: Variant) -> void:
	_last = action


func _mask() -> Variant:
	return [[true, false, true], [true, true], [false, true, true, true]]


func _reset() -> void:
	_last = {"thrust": [0, 0, 0, 0], "gears": {"a/b": 0, "pair": [0, 0]}, "lamps": [false, false, false]}


func _info() -> Dictionary:
	return {"place": Vector2(1, 2), "word": "é", "share": 0.5, "flag": true} if slot == 1 else {"share": 1}

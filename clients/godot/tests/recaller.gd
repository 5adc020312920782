extends "res://addons/envbridge/env_agent.gd"
## Observes how many actions it has taken, in several forms, and prints each action. An episode has three.

var weights := ""
var offset := 0

var _taken := 0


func _init() -> void:
	continuous_actions = 1
	discrete_actions = [2]


func _ready() -> void:
	if weights:
		policy = load(weights)


func _observation_space() -> Space:
	var foe := Space.dict({"kind": Space.discrete(4), "place": Space.box([2])})
	var parts := {"count": Space.box([2], [1, -9], [9, -1]), "picture": Space.image(2, 1, 1)}
	return Space.dict(parts.merged({"turn": Space.discrete(4), "foes": Space.entity_list(foe, 3)}))


func _reset() -> void:
	_taken = 0


func _observe() -> Variant:
	var count := offset + _taken + 1
	var foes := range(_taken).map(func(kind: int) -> Dictionary: return {"kind": kind, "place": Vector2(kind, count)})
	return {"count": [count, -count], "picture": PackedByteArray([count, 10 * count]), "turn": _taken, "foes": foes}


func _act(action: Variant) -> void:
	_taken += 1
	print(JSON.stringify({"offset": offset, "continuous": action.continuous, "discrete": action.discrete}))


func _completion() -> Completion:
	return Completion.TERMINATED if _taken == 3 else Completion.RUNNING

extends "res://addons/envbridge/env_agent.gd"
## Earns 1 a frame, and ends after `length` of them, so that a test can predict every value.

var length := 1000
## It decides in every `rate`-th step that it could.
var rate := 1
## The one way in which it goes wrong, if any.
var flaw := ""

var _frames := 0
var _seconds := 0.0
var _judged := 0
var _action := -1
var _draw := 0.0
var _chances := 0


func _init() -> void:
	observation_size = 5
	discrete_actions = [100]


func _physics_process(delta: float) -> void:
	_frames += 1
	_seconds += delta
	if flaw == "quit" and _frames == 10:
		get_tree().quit()
	if flaw == "replaced" and _frames == 8:
		var successor: Node = get_script().new()
		get_parent().add_child(successor)
		queue_free()
	if flaw == "pauses" and _frames == 4:
		get_tree().paused = true
		get_tree().create_timer(0.5).timeout.connect(get_tree().set_pause.bind(false))
	if flaw == "crowd" and _frames == 10:
		get_parent().add_child(get_script().new())
	if flaw == "dies" and _frames == 9:
		length = _judged + 1
		queue_free()


func _observe() -> Variant:
	if flaw == "count" and _action == 1:
		return [1, 2]
	if flaw == "text" and _action == 1:
		return ["a", 2, 3, 4, 5]
	return [_frames, _judged, _action, _draw, _seconds]


func _act(action: Variant) -> void:
	_action = action


func _reward() -> float:
	if flaw == "script" and _action == 1:
		return [1.0][_action]
	_judged += 1
	return NAN if flaw == "nan" and _action == 1 else 1.0


func _completion() -> Completion:
	return Completion.TERMINATED if _judged >= length else Completion.RUNNING


func _reset() -> void:
	_frames = 0
	_seconds = 0.0
	_judged = 0
	_action = -1
	_chances = 0
	_draw = rng.randf()


func _deciding() -> bool:
	_chances += 1
	return (_chances - 1) % rate == 0


func _controls() -> Variant:
	return 7


func _info() -> Dictionary:
	var stage := get_tree().current_scene
	return {
		"options": reset_options,
		"stage": {"lives": stage.lives, "map": stage.map},
		"passes": Engine.get_process_frames()
	}

extends "res://addons/envbridge/env_agent.gd"
## Shares its buffers with every other agent, and scales its action in place.

static var _buffer := PackedFloat32Array([0.0])
static var _notes := {"at": {}}


func _init() -> void:
	observation_size = 1
	continuous_actions = 1


func _observe() -> Variant:
	_buffer[0] = slot
	return _buffer


func _info() -> Dictionary:
	_notes.at["slot"] = slot
	return _notes


func _act(action: Variant) -> void:
	action[0] *= 100.0


func _controls() -> Variant:
	return 0.5

extends "res://addons/envbridge/env_agent.gd"
## Rolls a ball around two crates to the goal, without falling off the platform.

const HALF_WIDTH := 5.0

var settings: Node
var has_scored := false

var _force := Vector3.ZERO
var _last_distance := 0.0

@onready var _ball: RigidBody3D = get_parent()
@onready var _goal: Area3D = %Goal
@onready var _crates: Array[Node3D] = [%NearCrate, %FarCrate]


func _ready() -> void:
	_goal.body_entered.connect(_on_goal_entered)


func _physics_process(_delta: float) -> void:
	_ball.apply_central_force(_force)


func _observe() -> Variant:
	var to_goal := _goal.position - _ball.position
	return [_level(to_goal) / HALF_WIDTH, _level(_ball.position) / HALF_WIDTH, _level(_ball.linear_velocity) / 5.0]


func _act(action: Variant) -> void:
	_force = Vector3(action[0], 0.0, action[1]).limit_length(1.0) * settings.push


## Progress towards the goal, which adds up to about 1, less a little for the time.
func _reward() -> float:
	var distance := _level(_goal.position - _ball.position).length()
	var progress: float = (_last_distance - distance) / settings.goal_distance
	_last_distance = distance
	return progress - 0.001 - float(_has_fallen())


func _completion() -> Completion:
	return Completion.TERMINATED if _has_fallen() else Completion.RUNNING


func _reset() -> void:
	var along := Vector3.FORWARD.rotated(Vector3.UP, rng.randf() * TAU)
	var across := along.cross(Vector3.UP)
	var half: float = settings.goal_distance / 2.0
	# It starts just off the floor, so that no contact is carried over and a seed repeats exactly.
	_ball.transform = Transform3D(Basis.IDENTITY, -along * half + Vector3.UP * 0.55)
	_ball.linear_velocity = Vector3.ZERO
	_ball.angular_velocity = Vector3.ZERO
	_goal.position = along * half
	for index in _crates.size():
		var side := rng.randf_range(-2.5, 2.5) if half > 3.0 else 3.0 * (2 * index - 1)
		var place := along * (2.2 * index - 1.1) + across * side + Vector3.UP * 0.5
		_crates[index].transform = Transform3D(Basis(Vector3.UP, rng.randf() * TAU), place)
	_force = Vector3.ZERO
	_last_distance = settings.goal_distance
	has_scored = false


func _info() -> Dictionary:
	return {"is_success": has_scored} if episode.ending else {}


func _controls() -> Variant:
	return Input.get_vector("ui_left", "ui_right", "ui_up", "ui_down")


func _on_goal_entered(_body: Node3D) -> void:
	if is_running():
		has_scored = true
		add_reward(1.0)
		end_episode()


func _has_fallen() -> bool:
	return _ball.position.y < 0.0


static func _level(vector: Vector3) -> Vector2:
	return Vector2(vector.x, vector.z)

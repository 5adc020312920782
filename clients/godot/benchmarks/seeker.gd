extends CharacterBody2D
## The benchmark's game, which knows of no bridge: steer to a goal inside four walls.

const FRAMES_IN_A_STEP := 8
const RAYS := 16
const SIGHT := 400.0
const HALF_ROOM := 300.0

const _SIZE := 16.0
const _TOP_SPEED := 300.0
const _STEPS_IN_AN_EPISODE := 120.0

var steering := Vector2.ZERO
## Since it was last collected.
var earned := 0.0
## As the protocol numbers it: 0 running, 1 terminated, 2 truncated.
var completion := 0
var dice := RandomNumberGenerator.new()

var _goal := Vector2.ZERO
var _gap := 0.0
var _frames_to_live := 0


func _init() -> void:
	motion_mode = MOTION_MODE_FLOATING
	collision_layer = 2
	var outline := CollisionShape2D.new()
	outline.shape = CircleShape2D.new()
	outline.shape.radius = _SIZE
	add_child(outline)


func _physics_process(_delta: float) -> void:
	if completion:
		return
	velocity = velocity.lerp(steering * _TOP_SPEED, 0.2)
	move_and_slide()
	var gap := position.distance_to(_goal)
	earned += (_gap - gap) / HALF_ROOM
	_gap = gap
	_frames_to_live -= 1
	completion = 1 if gap < _SIZE else 2 if _frames_to_live <= 0 else 0


func begin() -> void:
	position = _anywhere()
	velocity = Vector2.ZERO
	steering = Vector2.ZERO
	completion = 0
	_goal = _anywhere()
	_gap = position.distance_to(_goal)
	# With exponential lengths, the same share of episodes ends in every step.
	_frames_to_live = ceili(-log(1.0 - dice.randf()) * _STEPS_IN_AN_EPISODE * FRAMES_IN_A_STEP)


func state() -> Vector4:
	var way := (_goal - position) / HALF_ROOM
	return Vector4(way.x, way.y, velocity.x / _TOP_SPEED, velocity.y / _TOP_SPEED)


func _anywhere() -> Vector2:
	return Vector2(dice.randf_range(-1.0, 1.0), dice.randf_range(-1.0, 1.0)) * (HALF_ROOM - 2.0 * _SIZE)

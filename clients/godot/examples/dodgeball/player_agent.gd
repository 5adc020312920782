extends "res://addons/envbridge/env_agent.gd"
## Runs with two numbers, and throws with a choice: not at all, straight, upwards or downwards.

const Player := preload("player.gd")

const _AIMS: Array[float] = [0.0, 0.0, -0.3, 0.3]
const _BALLS_SEEN := 2

## With no policy it takes the keyboard, or else plays at random.
var is_person := false

@onready var _player: Player = get_parent()
@onready var _court: Node2D = _player.get_parent()


func _reset() -> void:
	_player.position = _player.as_seen(Vector2(rng.randf_range(-200.0, -60.0), rng.randf_range(-110.0, 110.0)))
	_player.run = Vector2.ZERO
	_player.lives = Player.LIVES
	_player.reload = rng.randf() * Player.RELOAD_SECONDS


## Itself, the other team's players from the nearest, and the nearest balls that are coming.
func _observe() -> Variant:
	var seen := [_player.as_seen(_player.position) / Player.REACH, _player.reload, _player.lives / 3.0]
	var rivals: Array = _court.standing(-_player.facing)
	rivals.sort_custom(func(one: Player, other: Player) -> bool: return _gap(one) < _gap(other))
	for index in 2:
		var rival: Player = rivals[index] if index < rivals.size() else null
		seen.append([_way_to(rival.position), rival.run.y, rival.lives / 3.0] if rival else [0.0, 0.0, 0.0, 0.0])
	var balls: Array = _court.balls_towards(_player)
	for index in _BALLS_SEEN:
		seen.append(_sight_of(balls[index]) if index < balls.size() else [0.0, 0.0, 0.0])
	return seen


func _act(action: Variant) -> void:
	_player.run = Vector2(action.continuous[0], action.continuous[1]).limit_length(1.0)
	if action.discrete and _player.reload == 0.0:
		_player.reload = Player.RELOAD_SECONDS
		_court.throw(_player, _player.as_seen(Vector2.from_angle(_AIMS[action.discrete])))


func _mask() -> Variant:
	var can_throw := _player.reload == 0.0
	return [true, can_throw, can_throw, can_throw]


func _completion() -> Completion:
	return Completion.RUNNING if _player.lives else Completion.TERMINATED


func _controls() -> Variant:
	if not is_person:
		var anywhere := Vector2(rng.randf_range(-1.0, 1.0), rng.randf_range(-1.0, 1.0))
		return {"continuous": anywhere, "discrete": rng.randi_range(0, 3)}
	var run := _player.as_seen(Input.get_vector("ui_left", "ui_right", "ui_up", "ui_down"))
	var aim := 2 if run.y < 0.0 else 3 if run.y > 0.0 else 1
	return {"continuous": run, "discrete": aim if Input.is_action_pressed("ui_accept") else 0}


## How near the ball is, by how much it will pass above or below, and which side that is.
func _sight_of(ball: Dictionary) -> Array:
	var way: Vector2 = ball.place - _player.position
	var miss: float = way.y - way.x * ball.velocity.y / ball.velocity.x
	var is_close := absf(miss) < 2.0 * Player.RADIUS
	return [1.0 - absf(way.x) / (2.0 * Player.REACH.x), clampf(miss / 60.0, -1.0, 1.0), signf(miss) * float(is_close)]


func _way_to(place: Vector2) -> Vector2:
	return _player.as_seen(place - _player.position) / Player.REACH


func _gap(other: Player) -> float:
	return absf(other.position.y - _player.position.y)

extends "res://addons/envbridge/env_agent.gd"
## Stands, walks one of four ways, or strikes the nearest enemy.

const Fighter := preload("fighter.gd")

const HEADINGS: Array[Vector2] = [Vector2.ZERO, Vector2.LEFT, Vector2.RIGHT, Vector2.UP, Vector2.DOWN, Vector2.ZERO]
const STRIKE := 5
const SCALE := 200.0

@onready var _fighter: Fighter = get_parent()


func _ready() -> void:
	_fighter.died.connect(_on_died)


func _observe() -> Variant:
	var enemy := _fighter.nearest_enemy()
	var to_enemy := Vector2.ZERO if enemy == null else enemy.position - _fighter.position
	return [_fighter.position / SCALE, to_enemy / SCALE, float(_fighter.health) / Fighter.FULL_HEALTH, team == "red"]


func _mask() -> Variant:
	return [true, true, true, true, true, _fighter.can_strike()]


func _act(action: Variant) -> void:
	_fighter.heading = HEADINGS[action]
	if action == STRIKE and _fighter.can_strike():
		_fighter.cooldown = Fighter.COOLDOWN_FRAMES
		_fighter.nearest_enemy().hurt()
		add_reward(0.1)


## Controls need not be a person's: with no trainer, each fighter goes for the nearest enemy.
func _controls() -> Variant:
	var enemy := _fighter.nearest_enemy()
	if _fighter.can_strike():
		return STRIKE
	if enemy == null or rng.randf() < 0.3:
		return rng.randi_range(0, 4)
	var way := enemy.position - _fighter.position
	return HEADINGS.find(Vector2(signf(way.x), 0.0) if absf(way.x) > absf(way.y) else Vector2(0.0, signf(way.y)))


func _on_died() -> void:
	add_reward(-0.5)
	end_episode()

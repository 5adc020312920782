extends "res://addons/envbridge/env_arena.gd"
## Two against two, and one more for each team after a while. The last team standing wins.

const Fighter := preload("fighter.gd")
const FighterScene := preload("fighter.tscn")

const SIDES: Dictionary[String, float] = {"red": -1.0, "blue": 1.0}
const REINFORCEMENT_FRAME := 60

var _frames := 0
var _winner := ""

@onready var _fighters: Node2D = %Fighters


func _physics_process(_delta: float) -> void:
	_frames += 1
	if _frames == REINFORCEMENT_FRAME and is_running():
		for team in SIDES:
			_spawn(team, Vector2(180.0, rng.randf_range(-80.0, 80.0)))


func _reset() -> void:
	for fighter in _fighters.get_children():
		fighter.free()
	for team in SIDES:
		for y: float in [-40.0, 40.0]:
			_spawn(team, Vector2(rng.randf_range(15.0, 60.0), y + rng.randf_range(-20.0, 20.0)))
	_frames = 0
	_winner = ""


func _completion() -> Completion:
	var standing := SIDES.keys().filter(func(team: String) -> bool: return _health(team) > 0)
	if standing.size() == SIDES.size():
		return Completion.RUNNING
	if standing:
		_winner = standing[0]
		for team in SIDES:
			add_team_reward(team, 1.0 if team == _winner else -1.0)
	return Completion.TERMINATED


func _state() -> Variant:
	return [_health("red"), _health("blue"), _frames >= REINFORCEMENT_FRAME]


func _info() -> Dictionary:
	return {"winner": _winner} if _winner else {}


func _spawn(team: String, place: Vector2) -> void:
	var fighter: Fighter = FighterScene.instantiate()
	fighter.team = team
	fighter.position = place * Vector2(SIDES[team], 1.0)
	fighter.get_node("Agent").team = team
	_fighters.add_child(fighter)


func _health(team: String) -> int:
	var total := 0
	for fighter: Fighter in _fighters.get_children():
		total += fighter.health if fighter.team == team else 0
	return total

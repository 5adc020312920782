extends "res://addons/envbridge/env_arena.gd"
## A match ends when a team is out, or when the time is up. The team with more lives wins.

const Court := preload("court.gd")

const _FRAMES := 20 * 60

## "red", "blue", or "" for a draw.
var winner := ""

var _frames := 0

@onready var _court: Court = get_parent()


func _reset() -> void:
	_court.balls.clear()
	_frames = 0
	winner = ""


func _completion() -> Completion:
	_frames += 1
	var red := _lives(0)
	var blue := _lives(2)
	if red and blue and _frames < _FRAMES:
		return Completion.RUNNING
	winner = "red" if red > blue else "blue" if blue > red else ""
	add_team_reward("red", signi(red - blue))
	add_team_reward("blue", signi(blue - red))
	return Completion.TERMINATED


func _state() -> Variant:
	return [_lives(0) / 6.0, _lives(2) / 6.0, float(_frames) / _FRAMES]


func _info() -> Dictionary:
	return {"red_won": winner == "red"} if episode.ending else {}


## Of the team whose first player is at this position.
func _lives(first: int) -> int:
	return _court.players[first].lives + _court.players[first + 1].lives

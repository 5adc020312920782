extends Node
## An arena that never ends by itself, whose only member ends in its second step. It prints two episodes and quits.

const Agent := preload("res://addons/envbridge/env_agent.gd")
const Arena := preload("res://addons/envbridge/env_arena.gd")

var _arena := Arena.new()
var _episodes := 0


func _ready() -> void:
	_arena.episode_ended.connect(_on_episode_ended)
	add_child(_arena)
	add_child(Mayfly.new())


func _on_episode_ended(how: int) -> void:
	print(JSON.stringify({"steps": _arena.episode.steps, "completion": how}))
	_episodes += 1
	if _episodes == 2:
		get_tree().quit()


class Mayfly:
	extends Agent

	func _init() -> void:
		observation_size = 1
		discrete_actions = [2]

	func _observe() -> Variant:
		return episode.steps

	func _completion() -> Completion:
		return Completion.TERMINATED if episode.steps >= 2 else Completion.RUNNING

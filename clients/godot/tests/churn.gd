extends Node
## Agents come and go at random, in two arenas and outside them. Every ending is written to a file.

const Agent := preload("res://addons/envbridge/env_agent.gd")
const Arena := preload("res://addons/envbridge/env_arena.gd")

var log_path := ""

var _rng := RandomNumberGenerator.new()
var _log: FileAccess
var _homes: Array[Node] = []


func _ready() -> void:
	_rng.seed = 1
	_log = FileAccess.open(log_path, FileAccess.WRITE)
	for index in 3:
		var home := Node.new()
		_homes.append(home)
		add_child(home)
		if index < 2:
			var arena := Bout.new()
			arena.episode_ended.connect(func(_how: int) -> void: _write("arena", arena.episode.steps, arena.paid))
			home.add_child(arena)
		for _seat in 4:
			_spawn(home)


func _physics_process(_delta: float) -> void:
	var home := _homes[_rng.randi() % 3]
	var agents := home.get_children().filter(func(node: Node) -> bool: return node is Agent)
	var roll := _rng.randf()
	if roll < 0.4 and agents.size() < 4:
		_spawn(home)
	elif roll > 0.95 and agents:
		agents[_rng.randi() % agents.size()].free()
	elif roll > 0.9 and agents:
		agents[_rng.randi() % agents.size()].queue_free()


func _spawn(home: Node) -> void:
	var agent := Drifter.new()
	var reds := home.get_children().filter(func(node: Node) -> bool: return node is Agent and node.team == "red")
	agent.team = "red" if reds.size() < 2 else "blue"
	agent.episode_ended.connect(func(_how: int) -> void: _write("agent", agent.episode.steps, agent.earned))
	home.add_child(agent)


func _write(kind: String, steps: int, earned: float) -> void:
	_log.store_line("%s %d %d" % [kind, steps, earned])
	_log.flush()


class Drifter:
	extends Agent

	var earned := 0

	func _init() -> void:
		observation_size = 1
		discrete_actions = [2]

	func _observe() -> Variant:
		return earned

	func _reset() -> void:
		earned = 0

	func _reward() -> float:
		var reward := rng.randi_range(1, 1000)
		earned += reward
		return reward

	func _deciding() -> bool:
		return rng.randf() < 0.8

	func _completion() -> Completion:
		return Completion.TERMINATED if rng.randf() < 0.04 else Completion.RUNNING


class Bout:
	extends Arena

	var paid := 0

	func _reset() -> void:
		paid = 0

	func _completion() -> Completion:
		var reward := rng.randi_range(1, 1000)
		paid += reward
		add_team_reward("blue", reward)
		return Completion.TERMINATED if rng.randf() < 0.04 else Completion.RUNNING

extends Node
## The world of tests/test_clients_agree.py, which describes it.


func _ready() -> void:
	for _arena in 2:
		var home := Node.new()
		home.add_child(Bout.new())
		for team: String in ["red", "blue"]:
			home.add_child(Player.new(team))
		add_child(home)
	for _lone in 2:
		add_child(Player.new(""))


class Player:
	extends "res://addons/envbridge/env_agent.gd"

	var _action := -1
	var _age := 0
	var _busy_until := 0

	func _init(of_team: String) -> void:
		team = of_team
		observation_size = 2
		discrete_actions = [4]

	func _physics_process(_delta: float) -> void:
		_age += 1

	func _reset() -> void:
		_action = -1
		_age = 0
		_busy_until = 0

	func _act(action: Variant) -> void:
		_action = action
		_busy_until = _age + (3 if action == 3 else 1)

	func _reward() -> float:
		return _action + 1

	func _completion() -> Completion:
		return Completion.TERMINATED if _action == 2 else Completion.RUNNING

	func _deciding() -> bool:
		return _age >= _busy_until

	func _observe() -> Variant:
		return [_action, _age]


class Bout:
	extends "res://addons/envbridge/env_arena.gd"

	var _age := 0

	func _physics_process(_delta: float) -> void:
		_age += 1

	func _reset() -> void:
		_age = 0

	func _completion() -> Completion:
		add_team_reward("red", _age)
		return Completion.TERMINATED if _age >= 6 else Completion.RUNNING

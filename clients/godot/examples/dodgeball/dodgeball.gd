extends Node2D
## Lays out the courts, and keeps the score. You are the red player with a ring, and a policy plays the others.
##
## After `--`: `--courts=N` makes more, for training. `--matches=N` plays red against random play, and quits.

const CourtScene := preload("court.tscn")

const _SPACING := Vector2(480.0, 300.0)

@export var policy: JSON

var _wins: Dictionary[String, int] = {"red": 0, "blue": 0, "": 0}
var _matches := _option("matches", 0)
var _played: Dictionary[Node, int] = {}


func _ready() -> void:
	var count := _option("courts", 1)
	var columns := ceili(sqrt(count))
	$Courts.scale = Vector2.ONE * 1.9 / columns
	for index in count:
		var court: Node2D = CourtScene.instantiate()
		court.position = (Vector2(index % columns, floorf(float(index) / columns)) + Vector2.ONE / 2.0) * _SPACING
		$Courts.add_child(court)
		_cast(court, index == 0)
		_played[court] = 0
		court.get_node("Referee").episode_ended.connect(_count.bind(court).unbind(1))


func _cast(court: Node2D, is_first: bool) -> void:
	for player: Node2D in court.players:
		var plays_at_random: bool = _matches and player.agent.team == "blue"
		player.agent.is_person = is_first and not _matches and player == court.players[0]
		player.agent.policy = null if plays_at_random or player.agent.is_person else policy


func _count(court: Node2D) -> void:
	# Each court has the same share, or short matches would be counted more often than long ones.
	var share := ceili(float(_matches) / _played.size())
	if _matches and _played[court] == share:
		return
	_played[court] += 1
	_wins[court.get_node("Referee").winner] += 1
	$Score.text = "Red won %d, blue won %d, and %d were drawn" % _wins.values()
	if _matches and _played.values().min() == share:
		print($Score.text)
		get_tree().quit()


static func _option(option: String, usual: int) -> int:
	for argument in OS.get_cmdline_user_args():
		if argument.begins_with("--%s=" % option):
			return argument.get_slice("=", 1).to_int()
	return usual

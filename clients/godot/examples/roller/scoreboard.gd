extends Label
## Shows how often the balls reach their goals. With `-- --episodes=N` it prints that and quits.

const RollerAgent := preload("roller_agent.gd")

var _wanted := 0
var _counts: Dictionary[RollerAgent, int] = {}
var _episodes := 0
var _successes := 0


func _init() -> void:
	for argument in OS.get_cmdline_user_args():
		if argument.begins_with("--episodes="):
			_wanted = argument.get_slice("=", 1).to_int()


func follow(agent: RollerAgent) -> void:
	_counts[agent] = 0
	agent.episode_ended.connect(_count.bind(agent).unbind(1))


func _count(agent: RollerAgent) -> void:
	# Each ball has the same share, or short episodes would be counted more often than long ones.
	var share := ceili(float(_wanted) / _counts.size())
	if _wanted and _counts[agent] == share:
		return
	_counts[agent] += 1
	_episodes += 1
	_successes += int(agent.has_scored)
	text = "%d of %d episodes reached the goal (%.1f%%)" % [_successes, _episodes, 100.0 * _successes / _episodes]
	if _episodes == share * _counts.size():
		print(text)
		get_tree().quit()

extends Node
## What agents and arenas have in common: episodes that begin and end.

## Emitted when an episode ends, for whatever reason but a reset that the trainer asked for.
signal episode_ended(completion: Completion)

enum Completion {
	RUNNING,
	TERMINATED,  ## It reached an end of the task itself: a goal, a fall, a death.
	TRUNCATED,  ## It was cut short from outside the task, as by a time limit.
}

const Episode := preload("episode.gd")
const Space := preload("../env_space.gd")

static var _overridden: Dictionary[Array, bool] = {}

## Take all random numbers from this, so that the trainer's seed repeats an episode.
var rng := RandomNumberGenerator.new()
## The options that the trainer gave the reset that began this episode.
var reset_options := {}
## Read [code]episode.steps[/code] and [code]episode.total_reward[/code]. The rest is the bridge's.
var episode := Episode.new()
## The id that the trainer knows it by, or -1 while it has none.
var slot: int:
	get:
		return episode.slot


## Override this to begin an episode. Clear any action that you hold.
func _reset() -> void:
	pass


## Override this to say whether the episode has ended. It is asked after each physics frame.
func _completion() -> Completion:
	return Completion.RUNNING


## Override this to report anything else with each row, such as [code]{"is_success": true}[/code].
func _info() -> Dictionary:
	return {}


## Ends the episode with this physics frame. It suits signal handlers, and does nothing while settling.
func end_episode(completion := Completion.TERMINATED) -> void:
	if completion != Completion.RUNNING and episode.counts and episode.ending != Completion.TERMINATED:
		episode.ending = completion
		Episode.new_endings.append(completion)


## Whether an episode is under way and has settled, so that what happens now counts.
func is_running() -> bool:
	return episode.counts


## Whether the node's own script, and not only the add-on's, has this method.
func overrides(method: String) -> bool:
	# A script takes long to list its methods, and each agent that joins is asked several times.
	var key := [get_script().get_instance_id(), method]
	if not _overridden.has(key):
		_overridden[key] = script_overrides(get_script(), method)
	return _overridden[key]


## The same for a script, which the editor can ask without running it.
static func script_overrides(script: Script, method: String) -> bool:
	var methods := script.get_script_method_list()
	return methods.filter(func(one: Dictionary) -> bool: return one.name == method).size() > 1

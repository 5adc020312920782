class_name EnvAgent
extends "runtime/episodic.gd"
## One agent. It joins when it enters the scene tree, and leaves with it.
##
## Add it under the body that it drives, extend its script, and override [method _observe],
## [method _act], [method _reward], [code]_completion[/code] and [code]_reset[/code].

## The kind of agent. All of one kind have the same spaces.
@export var behavior := "agent"
## How many numbers [method _observe] returns.
@export_range(0, 1024, 1, "or_greater") var observation_size := 0
## With any, the observation is a Dict: "state" from [method _observe], and each sensor by its name.
@export var sensors: Array[Node] = []
## How many of its latest observations it sees at once, oldest first. It applies to every Box of the observation.
@export_range(1, 16, 1, "or_greater") var stacked_observations := 1
## How many numbers from -1 to 1 an action has.
@export_range(0, 64, 1, "or_greater") var continuous_actions := 0
## The number of choices in each discrete part of an action.
@export var discrete_actions := PackedInt64Array()
## A file from [code]envbridge export[/code]. It plays when there is no trainer.
@export var policy: JSON
## Draw the policy's actions with [code]rng[/code], as in training, in place of taking the likeliest.
@export var sample_actions := false
## In an arena, the team whose seat it takes.
@export var team := ""
## The most agents of this behavior outside arenas at once, if that is more than there are at the start.
@export_range(0, 1024, 1, "or_greater") var capacity := 0


## Override this to return numbers, bools, vectors, or an array of them.
func _observe() -> Variant:
	return []


## Override this to take an action, which stays in force until the next. It is a
## [PackedFloat32Array] if continuous, an [int] for one discrete part, a [PackedInt64Array] for
## several, and [code]{"continuous": ..., "discrete": ...}[/code] for both kinds.
func _act(_action: Variant) -> void:
	pass


## Override this to return what the agent earned in the physics frame that just ran.
func _reward() -> float:
	return 0.0


## Override this to return a flag for every choice of every discrete part, true where it is allowed.
func _mask() -> Variant:
	return []


## Override this to sit out steps, as between turns. Rewards add up meanwhile.
func _deciding() -> bool:
	return true


## Override this to return the player's action. It plays when there is no trainer and no policy,
## and is what a demonstration records.
func _controls() -> Variant:
	return null


## Override this for a space that [member observation_size] cannot describe. Null is none.
func _observation_space() -> Space:
	return Space.box([observation_size]) if observation_size else null


## Override this for a space that the inspector cannot describe.
func _action_space() -> Space:
	var parts := {}
	if continuous_actions:
		parts["continuous"] = Space.box([continuous_actions], -1.0, 1.0)
	if discrete_actions.size() == 1:
		parts["discrete"] = Space.discrete(discrete_actions[0])
	elif discrete_actions:
		parts["discrete"] = Space.multi_discrete(discrete_actions)
	return Space.dict(parts) if parts.size() > 1 else parts.values().pop_back()


## Adds to the reward. It suits signal handlers, and does nothing while settling.
func add_reward(amount: float) -> void:
	if episode.counts:
		episode.owed += amount


## Asks for the reward and the completion of the physics frame that just ran.
func judge() -> void:
	add_reward(_reward())
	var completion := _completion()
	if completion != Completion.RUNNING:
		end_episode(completion)

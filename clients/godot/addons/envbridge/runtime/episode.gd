extends RefCounted
## The current episode of one agent or arena. The same object serves each episode in turn.

const Episode := preload("episode.gd")

const NO_SEED := -1

## The completions that the game has given since this was last cleared. It saves looking at each in every frame.
static var new_endings: Array[int] = []

## How many actions an agent has been given, or how many steps an arena has taken.
var steps := 0
## All that an agent has earned itself.
var total_reward: float:
	get:
		return _collected + owed

## Its agent or arena. It is null for an arena that has left the scene, until another takes its place.
var node: Node
## The id that the trainer knows it by, or -1.
var slot := -1
## For an agent: its runtime/behavior.gd. An arena has none.
var behavior: RefCounted
## For an agent in an arena: that arena's episode.
var arena: Episode
## For an arena: its agents' episodes.
var members: Array[Episode] = []

var is_live := false
## Whether what happens now counts: it is live, has settled, and did not begin in this tick.
var counts := false
var is_asking := false
## It was reset in this tick, so it earns nothing and cannot end until the next.
var is_fresh := false
## Frames until the engine's areas and rays describe the new episode.
var settling := 0
## Earned since its last row.
var owed := 0.0
## The completion that the game gave it.
var ending := 0
## The trainer made this step its last.
var is_truncating := false
## It was truncated with no action, so its ending does not wait for its next decision.
var is_cut_short := false
## For an arena: a step began with a live member.
var had_member := false
## The action in force, or null.
var action: Variant = null
## For each policy that has played in this episode, its memory.
var memories: Dictionary[RefCounted, PackedFloat32Array] = {}
## For stacking: what was observed at each of the last few values of [member steps].
var recent_observations: Dictionary[int, Array] = {}
## For its next reset.
var next_seed := NO_SEED

var _collected := 0.0


func begin(settling_frames: int, as_fresh: bool) -> void:
	stop()
	steps = 0
	_collected = 0.0
	owed = 0.0
	ending = 0
	had_member = false
	action = null
	memories.clear()
	recent_observations.clear()
	is_live = true
	is_fresh = as_fresh
	settling = settling_frames
	update_counts()


func update_counts() -> void:
	counts = is_live and not is_fresh and settling == 0


## Asks the trainer for a decision if the agent is ready for one, and returns whether it does.
func ask(has_deciding: bool) -> bool:
	var is_ready := is_live and settling == 0 and not is_truncating
	is_asking = is_ready and (not has_deciding or node._deciding())
	return is_asking


## Gives an agent that is asking the action in its slot, and returns whether it got one.
func answer(actions_by_slot: Array) -> bool:
	if not is_asking:
		return false
	steps += 1
	action = actions_by_slot[slot]
	if action != null:
		is_asking = false
		is_cut_short = false
	return not is_asking


## Returns what it has earned since its last row, for its next.
func collect() -> float:
	var reward := owed
	_collected += reward
	owed = 0.0
	return reward


func truncate() -> void:
	is_truncating = is_live
	is_cut_short = is_live


func stop() -> void:
	is_live = false
	counts = false
	is_asking = false
	is_truncating = false
	is_cut_short = false
	settling = 0


## An arena takes a step when a member does. Once all have gone, every tick is one, or no limit would come.
func count_arena_step() -> void:
	var has_member := false
	var has_request := false
	for member in members:
		has_member = has_member or member.is_live
		has_request = has_request or member.is_asking
	if has_request or (is_live and had_member and not has_member):
		steps += 1
	had_member = had_member or has_member

extends RefCounted
## The current episode of one agent or arena.

## How many actions an agent has been given, or how many steps an arena has taken.
var steps := 0
## All that an agent has earned itself.
var total_reward := 0.0

var is_live := false
var is_asking := false
## It was reset in this tick, so it earns nothing and cannot end until the next.
var is_fresh := false
## Frames until the engine's areas and rays describe the new episode.
var settling := 0
## Earned since its last row.
var owed := 0.0
## The completion that the game gave it, not yet reported.
var ending := 0
## It ended too late in a tick to be restarted, so the next tick reports that.
var is_ending_late := false
## The trainer made this step its last.
var is_truncating := false
## It was truncated with no action, so its ending does not wait for its next decision.
var is_cut_short := false
## For an arena: a step began with a live member.
var had_member := false
## The action in force, or null.
var action: Variant = null


func is_judged() -> bool:
	return is_live and not (is_fresh or is_ending_late or settling > 0)


## Counts a physics frame, and returns whether that frame is to be judged.
func pass_frame() -> bool:
	if settling > 0:
		settling -= 1
		return false
	return is_judged()


func truncate() -> void:
	is_truncating = is_live
	is_cut_short = is_live


func stop() -> void:
	is_live = false
	is_asking = false
	is_truncating = false
	is_ending_late = false
	settling = 0

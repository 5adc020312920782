class_name EnvArena
extends "runtime/episodic.gd"
## A group of agents with one shared episode: every agent under this node's parent.
##
## Override [code]_reset[/code], which may free and spawn members and runs before theirs, and
## [code]_completion[/code]. One that leaves the scene passes its place to the next that enters.

const Faults := preload("wire/faults.gd")
const Seats := preload("env_seats.gd")

## Every seat that can be filled. If it is empty, the members at the start make the roster.
@export var roster: Array[Seats] = []
## How many numbers [method _state] returns.
@export_range(0, 1024, 1, "or_greater") var state_size := 0

## What each team has earned since the arena's last row. It is the bridge's.
var owed_to_teams: Dictionary[String, float] = {}


## Override this to return the global state, in the forms that an observation may take.
func _state() -> Variant:
	return []


## Override this for a space that [member state_size] cannot describe. Null is none.
func _state_space() -> Space:
	return Space.box([state_size]) if state_size else null


## Rewards every living member of a team. It does nothing while settling.
func add_team_reward(team: String, amount: float) -> void:
	if not episode.counts:
		return
	if owed_to_teams.has(team):
		owed_to_teams[team] += amount
	else:
		Faults.report('%s has no team "%s"; it has %s' % [get_path(), team, owed_to_teams.keys()])

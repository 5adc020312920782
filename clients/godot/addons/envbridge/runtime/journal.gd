extends RefCounted
## Is told what happens in the world. This one, for play without a trainer, keeps nothing.

const Behavior := preload("behavior.gd")
const Episode := preload("episode.gd")


## Forgets the tick so far.
func clear() -> void:
	pass


func agents_added(_behavior: Behavior, _episodes: Array[Episode]) -> void:
	pass


## The agent's episode is as it was when it left.
func agent_removed(_episode: Episode) -> void:
	pass


## The agent left the tree inside its own _reward or _completion, which then returned these.
func amend_removal(_episode: Episode, _reward: float, _completion: int) -> void:
	pass


## An arena, or an agent on its own, begins a new episode.
func reset(_episode: Episode) -> void:
	pass


## A row for each agent, as it is now: a final one, or one that asks for a decision.
func agent_rows(_behavior: Behavior, _episodes: Array[Episode], _are_final: bool) -> void:
	pass


## A row for the arena, as it is now.
func arena_row(_episode: Episode, _is_final: bool) -> void:
	pass

extends RefCounted
## Is told what happens in the world. This one, for play without a trainer, keeps nothing.

const Agent := preload("../env_agent.gd")
const Arena := preload("../env_arena.gd")
const Crowd := preload("crowd.gd")


## Forgets the tick so far.
func clear() -> void:
	pass


func agents_added(_crowd: Crowd, _ids: PackedInt64Array) -> void:
	pass


func agent_removed(_crowd: Crowd, _id: int, _reward: float, _completion: int) -> void:
	pass


func agents_reset(_crowd: Crowd, _ids: PackedInt64Array) -> void:
	pass


func arena_reset(_id: int) -> void:
	pass


## A row for each agent, as it is now: a final one, or one that asks for a decision.
func agent_rows(_crowd: Crowd, _agents: Array[Agent], _are_final: bool) -> void:
	pass


## A row for each arena, as it is now. Either all of them began in this tick, or none did.
func arena_rows(_arenas: Array[Arena], _are_final: bool) -> void:
	pass

extends RefCounted
## One part of an observation, as the numbers that a network takes.

const Space := preload("../env_space.gd")

## Why it does not fit the agent, or "".
var problem := ""
## How many numbers it makes.
var width := 0


## Adds its numbers, for a flat array for each leaf of the observation.
func add(_observation: Array, _into: PackedFloat32Array) -> void:
	pass


## The position of a leaf in an observation, or -1 after setting the problem.
func _find(key: String, leaves: Dictionary[String, Space]) -> int:
	if not leaves.has(key):
		problem = 'it reads the observation "%s", and the agent has %s' % [key, leaves.keys()]
	return leaves.keys().find(key)

extends RefCounted
## How a sensor tells node groups apart.


## Sets a flag for each group that the collider is in, from [param first] on.
static func flag(collider: Object, groups: PackedStringArray, readings: PackedFloat32Array, first: int) -> void:
	var node := collider as Node
	if node == null:
		return
	for index in groups.size():
		if node.is_in_group(groups[index]):
			readings[first + index] = 1.0

extends RefCounted
## What the 2D and 3D ray sensors share: where the rays point, and what a hit reads as.

const Space := preload("../env_space.gd")


static func space(count: int, groups: PackedStringArray) -> Space:
	return Space.box([count * (1 + groups.size())], 0.0, 1.0)


## Radians from straight ahead. A full circle starts there and has no ray twice; an arc is centred on it.
static func angle(index: int, count: int, arc_degrees: float) -> float:
	if arc_degrees >= 360.0:
		return TAU * index / count
	return 0.0 if count == 1 else deg_to_rad(arc_degrees) * (float(index) / (count - 1) - 0.5)


## Adds how near the hit is, from 0 (none) to 1, then a flag for each group that the collider is in.
static func add_reading(
	readings: PackedFloat32Array, hit: Dictionary, origin: Variant, length: float, groups: PackedStringArray
) -> void:
	readings.append(clampf(1.0 - origin.distance_to(hit.position) / length, 0.0, 1.0) if hit else 0.0)
	for group in groups:
		readings.append(float(hit.get("collider") is Node and hit.collider.is_in_group(group)))


## The bodies and areas that the sensor rides on, which it must not see.
static func carriers(sensor: Node) -> Array[RID]:
	var found: Array[RID] = []
	var ancestor := sensor.get_parent()
	while ancestor != null:
		if ancestor.is_class("CollisionObject2D") or ancestor.is_class("CollisionObject3D"):
			found.append(ancestor.call("get_rid"))
		ancestor = ancestor.get_parent()
	return found

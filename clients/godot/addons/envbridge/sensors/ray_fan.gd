extends RefCounted
## What the 2D and 3D ray sensors share: their space, and where the rays point.

const Space := preload("../env_space.gd")


static func space(count: int, groups: PackedStringArray) -> Space:
	return Space.box([count * (1 + groups.size())], 0.0, 1.0)


## Radians from straight ahead. A full circle starts there and has no ray twice; an arc is centred on it.
static func angle(index: int, count: int, arc_degrees: float) -> float:
	if arc_degrees >= 360.0:
		return TAU * index / count
	return 0.0 if count == 1 else deg_to_rad(arc_degrees) * (float(index) / (count - 1) - 0.5)

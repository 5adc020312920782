extends RefCounted
## What the 2D and 3D grid sensors share: where the cells are, and what they read as.

const Groups := preload("groups.gd")
const Overlaps := preload("overlaps.gd")
const Space := preload("../env_space.gd")

## How much of a cell's width is looked at, so that a tile that only touches its edge is not in it.
const FILL := 0.98


static func space(cells: Vector2i, groups: PackedStringArray) -> Space:
	return Space.box([cells.y, cells.x, 1 + groups.size()], 0.0, 1.0)


## The middle of each cell, row by row, around zero.
static func centres(cells: Vector2i, cell_size: Vector2) -> PackedVector2Array:
	var found := PackedVector2Array()
	for row in cells.y:
		for column in cells.x:
			found.append((Vector2(column, row) - Vector2(cells - Vector2i.ONE) / 2.0) * cell_size)
	return found


## For the cell at each pose: whether anything is in it, then a flag for each group.
static func read(overlaps: Overlaps, poses: Array, groups: PackedStringArray) -> PackedFloat32Array:
	var stride := 1 + groups.size()
	var readings := PackedFloat32Array()
	readings.resize(poses.size() * stride)
	for cell in poses.size():
		for collider: Object in overlaps.at(poses[cell]):
			readings[cell * stride] = 1.0
			Groups.flag(collider, groups, readings, cell * stride + 1)
	return readings

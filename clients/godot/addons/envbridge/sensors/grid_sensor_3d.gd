class_name EnvGridSensor3D
extends Node3D
## A level grid of boxes around this node, in rows from -Z to +Z, each from -X to +X.
##
## Each cell reads whether anything is in it, then a flag for each of [member groups].
## List the sensor in an agent's sensors.

const Grid := preload("grid.gd")
const Pose := preload("pose.gd")

## How many columns and rows.
@export var cells := Vector2i(7, 7)
@export_custom(PROPERTY_HINT_NONE, "suffix:m") var cell_size := Vector3.ONE
@export_flags_3d_physics var collision_mask := 1
@export var sees_areas := false
## The node groups to tell apart.
@export var groups := PackedStringArray()
## Turn this off to keep the sensor still on a body that rolls or spins.
@export var turns_with_parent := true
## The sensor does not see this node or any under it. The default is the nearest body above the sensor.
@export var own_body: Node

var _shape := BoxShape3D.new()
var _overlaps := Grid.Overlaps.new(PhysicsShapeQueryParameters3D.new(), _shape)


## The space of what [method read] returns: [rows, columns, 1 + groups].
func space() -> Grid.Space:
	return Grid.space(cells, groups)


## The readings of every cell, one after another.
func read() -> PackedFloat32Array:
	if _shape.size != cell_size * Grid.FILL:
		_shape.size = cell_size * Grid.FILL
	_overlaps.prepare(self, get_world_3d().direct_space_state)
	var pose := Pose.in_3d(self)
	var poses := []
	for centre in Grid.centres(cells, Vector2(cell_size.x, cell_size.z)):
		poses.append(pose.translated_local(Vector3(centre.x, 0.0, centre.y)))
	return Grid.read(_overlaps, poses, groups)

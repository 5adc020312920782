class_name EnvGridSensor2D
extends Node2D
## A grid of cells around this node, in rows from -Y to +Y, each from -X to +X.
##
## Each cell reads whether anything is in it, then a flag for each of [member groups].
## List the sensor in an agent's sensors.

const Grid := preload("grid.gd")
const Pose := preload("pose.gd")

## How many columns and rows.
@export var cells := Vector2i(7, 7)
@export_custom(PROPERTY_HINT_NONE, "suffix:px") var cell_size := Vector2(32.0, 32.0)
@export_flags_2d_physics var collision_mask := 1
@export var sees_areas := false
## The node groups to tell apart.
@export var groups := PackedStringArray()
## Turn this off to keep the sensor still on a body that rolls or spins.
@export var turns_with_parent := true
## The sensor does not see this node or any under it. The default is the nearest body above the sensor.
@export var own_body: Node

var _shape := RectangleShape2D.new()
var _overlaps := Grid.Overlaps.new(PhysicsShapeQueryParameters2D.new(), _shape)


## The space of what [method read] returns: [rows, columns, 1 + groups].
func space() -> Grid.Space:
	return Grid.space(cells, groups)


## The readings of every cell, one after another.
func read() -> PackedFloat32Array:
	if _shape.size != cell_size * Grid.FILL:
		_shape.size = cell_size * Grid.FILL
	_overlaps.prepare(self, get_world_2d().direct_space_state)
	var pose := Pose.in_2d(self)
	var poses := []
	for centre in Grid.centres(cells, cell_size):
		poses.append(pose.translated_local(centre))
	return Grid.read(_overlaps, poses, groups)

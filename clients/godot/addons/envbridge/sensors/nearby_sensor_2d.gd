class_name EnvNearbySensor2D
extends Node2D
## A list of the bodies whose origins are within a radius, nearest first.
##
## Each reads as its position from here divided by the radius, a flag for each of [member groups], and then its
## [member properties]. List the sensor in an agent's sensors.

const Nearby := preload("nearby.gd")
const Overlaps := preload("overlaps.gd")
const Pose := preload("pose.gd")

@export_range(0.01, 2000.0, 0.01, "or_greater", "suffix:px") var radius := 200.0
## Those that are farther than the nearest this many are left out.
@export_range(1, 64, 1, "or_greater") var max_count := 8
## Numbers to read from each, such as "health" or "velocity:x". One that a body lacks reads as 0.
@export var properties := PackedStringArray()
@export_flags_2d_physics var collision_mask := 1
@export var sees_areas := false
## The node groups to tell apart.
@export var groups := PackedStringArray()
## Turn this off to keep the sensor still on a body that rolls or spins.
@export var turns_with_parent := true
## The sensor does not see this node or any under it. The default is the nearest body above the sensor.
@export var own_body: Node

var _shape := CircleShape2D.new()
var _overlaps := Overlaps.new(PhysicsShapeQueryParameters2D.new(), _shape)


## The space of what [method read] returns: a list of entities.
func space() -> Nearby.Space:
	return Nearby.space(self, 2)


## An item for each body.
func read() -> Array[PackedFloat32Array]:
	if not is_equal_approx(_shape.radius, radius):
		_shape.radius = radius
	_overlaps.prepare(self, get_world_2d().direct_space_state)
	var pose := Pose.in_2d(self)
	return Nearby.read(self, pose, _overlaps.at(pose))

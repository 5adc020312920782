class_name EnvRaySensor2D
extends Node2D
## A fan of rays around +X, clockwise.
##
## Each ray reads how near its hit is, from 0 (none) to 1, then a flag for each of [member groups].
## List the sensor in an agent's sensors.

const Groups := preload("groups.gd")
const OwnBody := preload("own_body.gd")
const RayFan := preload("ray_fan.gd")

@export_range(1, 64, 1, "or_greater") var ray_count := 8:
	set(value):
		ray_count = value
		_is_stale = true
@export_range(0.0, 360.0, 1.0, "degrees") var arc := 360.0:
	set(value):
		arc = value
		_is_stale = true
@export_range(0.01, 2000.0, 0.01, "or_greater", "suffix:px") var length := 200.0:
	set(value):
		length = value
		_is_stale = true
@export_flags_2d_physics var collision_mask := 1:
	set(value):
		collision_mask = value
		_is_stale = true
@export var sees_areas := false:
	set(value):
		sees_areas = value
		_is_stale = true
## The node groups to tell apart.
@export var groups := PackedStringArray()
## Turn this off to keep the rays still on a body that rolls or spins.
@export var turns_with_parent := true
## The rays pass through this node and all under it. The default is the nearest body above the sensor.
@export var own_body: Node:
	set(value):
		own_body = value
		_is_stale = true

var _is_stale := true
var _tips: PackedVector2Array
## One disabled ray, aimed by hand. intersect_ray is slower, because it makes a Dictionary for each hit.
var _caster: RayCast2D


## The space of what [method read] returns.
func space() -> RayFan.Space:
	return RayFan.space(ray_count, groups)


## The readings of every ray, one after another.
func read() -> PackedFloat32Array:
	if _is_stale:
		_prepare()
	var caster := _caster
	var origin := global_position
	caster.transform = Transform2D(global_rotation if turns_with_parent else 0.0, origin)
	var reach := length
	var stride := 1 + groups.size()
	var readings := PackedFloat32Array()
	readings.resize(_tips.size() * stride)
	var place := 0
	for tip in _tips:
		caster.set_target_position(tip)
		caster.force_raycast_update()
		if caster.is_colliding():
			readings[place] = maxf(1.0 - origin.distance_to(caster.get_collision_point()) / reach, 0.0)
			if stride > 1:
				Groups.flag(caster.get_collider(), groups, readings, place + 1)
		place += stride
	return readings


## Where each of a sensor's rays ends. It is static so that the editor can ask too.
static func ray_tips(sensor: Node) -> PackedVector2Array:
	var tips := PackedVector2Array()
	for index: int in sensor.ray_count:
		tips.append(Vector2.from_angle(RayFan.angle(index, sensor.ray_count, sensor.arc)) * sensor.length)
	return tips


func _prepare() -> void:
	if _caster == null:
		_caster = RayCast2D.new()
		_caster.enabled = false
		_caster.visible = false
		# The sensor's scale must not stretch the rays.
		_caster.top_level = true
		_caster.physics_interpolation_mode = PHYSICS_INTERPOLATION_MODE_OFF
		add_child(_caster, false, INTERNAL_MODE_BACK)
	_tips = ray_tips(self)
	_caster.collision_mask = collision_mask
	_caster.collide_with_areas = sees_areas
	_caster.clear_exceptions()
	for collider in OwnBody.colliders(self, own_body if is_instance_valid(own_body) else null, _on_body_changed):
		_caster.add_exception_rid(collider)
	_is_stale = false


func _on_body_changed() -> void:
	_is_stale = true

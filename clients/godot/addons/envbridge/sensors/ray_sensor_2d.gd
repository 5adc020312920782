class_name EnvRaySensor2D
extends Node2D
## A fan of rays around +X, clockwise.
##
## Each ray reads how near its hit is, from 0 (none) to 1, then a flag for each of [member groups].
## List the sensor in an agent's sensors.

const RayFan := preload("ray_fan.gd")

@export_range(1, 64, 1, "or_greater") var ray_count := 8
@export_range(0.0, 360.0, 1.0, "degrees") var arc := 360.0
@export_range(0.01, 2000.0, 0.01, "or_greater", "suffix:px") var length := 200.0
@export_flags_2d_physics var collision_mask := 1
@export var sees_areas := false
## The node groups to tell apart.
@export var groups := PackedStringArray()
## Turn this off to keep the rays still on a body that rolls or spins.
@export var turns_with_parent := true


func space() -> RayFan.Space:
	return RayFan.space(ray_count, groups)


func read() -> PackedFloat32Array:
	var readings := PackedFloat32Array()
	var physics := get_world_2d().direct_space_state
	var origin := global_position
	var query := PhysicsRayQueryParameters2D.create(origin, origin, collision_mask, RayFan.carriers(self))
	query.collide_with_areas = sees_areas
	var facing := global_rotation if turns_with_parent else 0.0
	for index in ray_count:
		query.to = origin + Vector2.from_angle(facing + RayFan.angle(index, ray_count, arc)) * length
		RayFan.add_reading(readings, physics.intersect_ray(query), origin, length, groups)
	return readings

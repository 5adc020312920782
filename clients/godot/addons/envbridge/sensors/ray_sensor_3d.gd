class_name EnvRaySensor3D
extends Node3D
## A level fan of rays around -Z, from right to left.
##
## Each ray reads how near its hit is, from 0 (none) to 1, then a flag for each of [member groups].
## List the sensor in an agent's sensors.

const RayFan := preload("ray_fan.gd")

@export_range(1, 64, 1, "or_greater") var ray_count := 8
@export_range(0.0, 360.0, 1.0, "degrees") var arc := 360.0
@export_range(0.01, 100.0, 0.01, "or_greater", "suffix:m") var length := 10.0
@export_flags_3d_physics var collision_mask := 1
@export var sees_areas := false
## The node groups to tell apart.
@export var groups := PackedStringArray()
## Turn this off to keep the rays still on a body that rolls or spins.
@export var turns_with_parent := true


func space() -> RayFan.Space:
	return RayFan.space(ray_count, groups)


func read() -> PackedFloat32Array:
	var readings := PackedFloat32Array()
	var physics := get_world_3d().direct_space_state
	var origin := global_position
	var query := PhysicsRayQueryParameters3D.create(origin, origin, collision_mask, RayFan.carriers(self))
	query.collide_with_areas = sees_areas
	var facing := global_basis.orthonormalized() if turns_with_parent else Basis.IDENTITY
	for index in ray_count:
		query.to = origin + facing * Vector3.FORWARD.rotated(Vector3.UP, RayFan.angle(index, ray_count, arc)) * length
		RayFan.add_reading(readings, physics.intersect_ray(query), origin, length, groups)
	return readings

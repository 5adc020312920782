extends Node
## An agent with a 2D and a 3D ray sensor. Each reset moves the walls, and an area onto its body or off it.

const Agent := preload("res://addons/envbridge/env_agent.gd")
const Rays2D := preload("res://addons/envbridge/sensors/ray_sensor_2d.gd")
const Rays3D := preload("res://addons/envbridge/sensors/ray_sensor_3d.gd")


func _ready() -> void:
	var agent := Looker.new()
	var body := _solid(CharacterBody2D.new(), CollisionShape2D.new(), RectangleShape2D.new(), Vector2.ONE * 2)
	agent.wall_2d = _solid(CharacterBody2D.new(), CollisionShape2D.new(), RectangleShape2D.new(), Vector2.ONE * 2)
	agent.area = _solid(Area2D.new(), CollisionShape2D.new(), RectangleShape2D.new(), Vector2.ONE)
	agent.wall_3d = _solid(StaticBody3D.new(), CollisionShape3D.new(), BoxShape3D.new(), Vector3.ONE * 2)
	var body_3d := _solid(StaticBody3D.new(), CollisionShape3D.new(), BoxShape3D.new(), Vector3.ONE * 2)
	agent.sensors = [_sensor(Rays2D.new(), "flat", body), _sensor(Rays3D.new(), "deep", body_3d)]
	agent.wall_2d.add_to_group("wall")
	agent.wall_3d.add_to_group("wall")
	body_3d.rotate_y(PI / 2)
	add_child(agent)


func _solid(body: Node, holder: Node, shape: Resource, size: Variant) -> Node:
	shape.size = size
	holder.shape = shape
	body.add_child(holder)
	add_child(body)
	return body


func _sensor(sensor: Node, sensor_name: String, body: Node) -> Node:
	sensor.name = sensor_name
	sensor.ray_count = 4
	sensor.length = 10.0
	sensor.groups = PackedStringArray(["door", "wall"])
	body.add_child(sensor)
	return sensor


class Looker:
	extends Agent

	var wall_2d: Node2D
	var wall_3d: Node3D
	var area: Area2D

	func _init() -> void:
		observation_size = 1
		discrete_actions = [2]

	func _observe() -> Variant:
		return area.has_overlapping_bodies()

	func _reset() -> void:
		var gap: float = reset_options.gap
		wall_2d.position = Vector2(0.0, gap + 1.0)
		wall_3d.position = Vector3(-gap - 1.0, 0.0, 0.0)
		area.position = Vector2(0.0, 5.0)

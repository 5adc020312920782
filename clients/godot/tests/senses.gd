extends Node
## An agent with every kind of sensor but a camera, in 2D and 3D, among walls and foes. Its body has a shield.
##
## The action 1 gives the body a new hit box, and 2 halves the rays' length.

const Agent := preload("res://addons/envbridge/env_agent.gd")
const Preview := preload("res://addons/envbridge/env_preview.gd")
const SENSORS := "res://addons/envbridge/sensors/%s_sensor_%dd.gd"


func _ready() -> void:
	var agent := Looker.new()
	for dimensions: int in [2, 3]:
		var body := solid(self, "CharacterBody", Vector2.ZERO, dimensions)
		agent.bodies[dimensions] = body
		solid(body, "Area", Vector2(0.0, -2.0), dimensions)
		solid(self, "StaticBody", Vector2(0.0, -4.0), dimensions).add_to_group("wall")
		var foe := solid(self, "CharacterBody", Vector2(2.0, 0.0), dimensions)
		foe.add_to_group("foe")
		foe.velocity.x = 7.0
		solid(self, "CharacterBody", Vector2(-4.0, 4.0), dimensions).add_to_group("foe")
		solid(self, "StaticBody", Vector2(30.0, 30.0), dimensions)
		var cell_size: Variant = Vector2(2.0, 2.0) if dimensions == 2 else Vector3(2.0, 2.0, 2.0)
		agent.add_sensor("ray", dimensions, {"ray_count": 4, "length": 10.0, "scale": cell_size})
		agent.add_sensor("grid", dimensions, {"cells": Vector2i(3, 5), "cell_size": cell_size})
		agent.add_sensor("nearby", dimensions, {"radius": 10.0, "max_count": 4, "properties": ["velocity:x"]})
	agent.add_sensor("ray", 3, {"name": "cone", "ray_count": 1, "rows": 3, "vertical_arc": 180.0})
	solid(self, "StaticBody", Vector2.ZERO, 3).position.y = -21.0
	agent.sensors[-1].length = 40.0
	add_child(agent)
	add_child(Preview.new())


## A square or a cube, 2 wide. In 3D, the place is X and Z.
static func solid(parent: Node, type: String, place: Vector2, dimensions: int) -> Node:
	var body: Node = ClassDB.instantiate("%s%dD" % [type, dimensions])
	var holder: Node = ClassDB.instantiate("CollisionShape%dD" % dimensions)
	if dimensions == 2:
		holder.shape = RectangleShape2D.new()
		holder.shape.size = Vector2.ONE * 2.0
		body.position = place
	else:
		holder.shape = BoxShape3D.new()
		holder.shape.size = Vector3.ONE * 2.0
		body.position = Vector3(place.x, 0.0, place.y)
	body.add_child(holder)
	parent.add_child(body)
	return body


class Looker:
	extends Agent

	var bodies := {}

	func _init() -> void:
		discrete_actions = [4]

	func add_sensor(kind: String, dimensions: int, settings: Dictionary) -> void:
		var sensor: Node = load(SENSORS % [kind, dimensions]).new()
		sensor.name = "%s%d" % [kind, dimensions]
		sensor.groups = PackedStringArray(["wall", "foe"])
		sensor.sees_areas = true
		for setting: String in settings:
			sensor.set(setting, settings[setting])
		bodies[dimensions].add_child(sensor)
		sensors.append(sensor)

	func _act(action: Variant) -> void:
		for dimensions: int in bodies:
			var body: Node = bodies[dimensions]
			if action == 1:
				get_parent().solid(body.get_child(0), "Area", Vector2(-2.0, 0.0), dimensions)
			elif action == 2:
				body.get_node("ray%d" % dimensions).length = 5.0
			elif action == 3:
				body.rotation = PI / 2.0 if dimensions == 2 else Vector3(0.0, -PI / 2.0, 0.0)

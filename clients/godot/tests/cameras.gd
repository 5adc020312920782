extends Node
## An agent with a 2D and a 3D camera. Its action puts a red square left or right of the middle of each.

const Agent := preload("res://addons/envbridge/env_agent.gd")
const Camera2 := preload("res://addons/envbridge/sensors/camera_sensor_2d.gd")
const Camera3 := preload("res://addons/envbridge/sensors/camera_sensor_3d.gd")


func _ready() -> void:
	var agent := Watcher.new()
	agent.square.polygon = [Vector2(-16, -16), Vector2(16, -16), Vector2(16, 16), Vector2(-16, 16)]
	agent.square.color = Color.RED
	var material := StandardMaterial3D.new()
	material.albedo_color = Color.RED
	material.shading_mode = BaseMaterial3D.SHADING_MODE_UNSHADED
	agent.box.mesh = BoxMesh.new()
	agent.box.material_override = material
	agent.sensors = [Camera2.new(), Camera3.new()]
	agent.sensors[0].position = Vector2(500, 500)
	agent.sensors[1].position = Vector3(50, 0, 0)
	for index in 2:
		agent.sensors[index].name = ["flat", "deep"][index]
		agent.sensors[index].resolution = Vector2i(48, 32)
	for node: Node in [agent, agent.square, agent.box] + agent.sensors:
		add_child(node)


class Watcher:
	extends Agent

	var square := Polygon2D.new()
	var box := MeshInstance3D.new()

	func _init() -> void:
		discrete_actions = [2]

	func _act(action: Variant) -> void:
		var side: float = 2.0 * action - 1.0
		square.position = Vector2(500.0 + 50.0 * side, 470.0)
		box.position = Vector3(50.0 + 2.0 * side, 1.0, -4.0)

	func _reset() -> void:
		_act(0)

extends Node
## Builds a scene for the Python tests from the JSON in its first argument:
## {"bridge": {properties}, "nodes": [{"script": "counter", properties}, ...]}.

enum Weather { SUN, RAIN = 4, SNOW }

const Bridge := preload("res://addons/envbridge/env_bridge.gd")

@export var fog := false
@export_range(-5, 500) var lives := 3
@export_range(0.0, 2.0, 0.1, "or_greater") var wind := 0.5
@export_enum("desert", "forêt") var map := "desert"
@export var weather := Weather.SUN
@export var not_a_parameter := Vector2.ZERO


func _ready() -> void:
	var plan: Dictionary = JSON.parse_string(OS.get_cmdline_user_args()[0])
	var bridge := Bridge.new()
	bridge.parameter_node = self
	bridge.dialling = (
		Bridge.Dialling.ALWAYS if OS.has_environment("ENVBRIDGE_TCP_ADDRESS") else Bridge.Dialling.ONLY_WHEN_LAUNCHED
	)
	_add(bridge, plan.bridge)
	for properties: Dictionary in plan.nodes:
		var script: GDScript = load("res://tests/%s.gd" % properties.script)
		properties.erase("script")
		_add(script.new(), properties)


func _add(node: Node, properties: Dictionary) -> void:
	for property: String in properties:
		assert(property in node, property)
		node.set(property, properties[property])
	add_child(node, true)

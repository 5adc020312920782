extends "res://addons/envbridge/env_bridge.gd"
## Drives the seekers with the add-on, as the manual does it.

const RaySensor := preload("res://addons/envbridge/sensors/ray_sensor_2d.gd")
const Seeker := preload("seeker.gd")


func _init(seekers: Array[Seeker]) -> void:
	decision_period = Seeker.FRAMES_IN_A_STEP
	for seeker in seekers:
		var sensor := RaySensor.new()
		sensor.name = "rays"
		sensor.ray_count = Seeker.RAYS
		sensor.length = Seeker.SIGHT
		seeker.add_child(sensor)
		seeker.add_child(Pilot.new(seeker, sensor))


class Pilot:
	extends "res://addons/envbridge/env_agent.gd"

	var _seeker: Seeker

	func _init(seeker: Seeker, sensor: Node) -> void:
		_seeker = seeker
		_seeker.dice = rng
		observation_size = 4
		continuous_actions = 2
		sensors = [sensor]

	func _reset() -> void:
		_seeker.begin()

	func _observe() -> Variant:
		return _seeker.state()

	func _act(action: Variant) -> void:
		_seeker.steering = Vector2(action[0], action[1])

	func _reward() -> float:
		var earned := _seeker.earned
		_seeker.earned = 0.0
		return earned

	func _completion() -> Completion:
		return _seeker.completion as Completion

extends RefCounted
## Writes the schema's Hello.

enum Capability { RESTART = 1, PARTIAL_RESET = 2, ATTACHMENTS = 4, DEMONSTRATION = 6, PLANNED_FRAMES = 11 }

const Behavior := preload("behavior.gd")
const Census := preload("census.gd")
const Clock := preload("clock.gd")
const Parameters := preload("parameters.gd")
const Route := preload("../wire/route.gd")
const Writer := preload("../wire/proto_writer.gd")

const PROTOCOL_VERSION := 1

var name: String
var labels: Dictionary[String, String]
var step_duration: float
var max_episode_steps: int


## The whole ExchangeRequest.
func encode(census: Census, parameters: Parameters) -> PackedByteArray:
	var hello := Writer.new().integer(1, PROTOCOL_VERSION).integers(2, _capabilities(census)).text(3, name)
	for key in labels:
		hello.message(4, Writer.new().text(1, key).text(2, labels[key]))
	hello.text(5, Crypto.new().generate_random_bytes(16).hex_encode())
	if Route.launch_index() >= 0:
		hello.integer(6, Route.launch_index())
	for behavior in census.behaviors:
		hello.message(7, _behavior(behavior))
	if census.arenas:
		hello.message(8, _arenas(census))
	for parameter in parameters.encode():
		hello.message(9, parameter)
	hello.number(10, step_duration).integer(11, max_episode_steps)
	if not Clock.is_headless():
		hello.text(13, "rgb_array")
	return Writer.new().message(2, hello).data


func _capabilities(census: Census) -> Array[Capability]:
	var offered: Array[Capability] = [
		Capability.RESTART, Capability.PARTIAL_RESET, Capability.ATTACHMENTS, Capability.PLANNED_FRAMES
	]
	if census.behaviors.all(func(behavior: Behavior) -> bool: return behavior.has_controls):
		offered.append(Capability.DEMONSTRATION)
	return offered


func _behavior(behavior: Behavior) -> Writer:
	var message := Writer.new().text(1, behavior.name)
	message.message(2, behavior.observation_space.encode()).message(3, behavior.action_space.encode())
	return message.integer(4, behavior.slots.size()).integer(5, int(behavior.mask_space != null))


func _arenas(census: Census) -> Writer:
	var arenas := Writer.new().integer(1, census.arenas.size())
	var counts := {}
	for seat in census.roster:
		var stem: String = seat[1] if seat[1] else seat[0]
		counts[stem] = counts.get(stem, -1) + 1
		arenas.message(2, Writer.new().text(1, "%s_%d" % [stem, counts[stem]]).text(2, seat[0]).text(3, seat[1]))
	if census.state_space != null:
		arenas.message(3, census.state_space.encode())
	return arenas

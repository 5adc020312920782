extends RefCounted
## Writes the schema's Hello.

enum Capability { RESTART = 1, PARTIAL_RESET = 2, ATTACHMENTS = 4, DEMONSTRATION = 6 }

const Census := preload("census.gd")
const Clock := preload("clock.gd")
const Crowd := preload("crowd.gd")
const Parameters := preload("parameters.gd")
const Route := preload("../wire/route.gd")
const Writer := preload("../wire/proto_writer.gd")

const PROTOCOL_VERSION := 1

var name: String
var labels: Dictionary[String, String]
var step_duration: float
var max_episode_steps: int
var settling_frames: int


## The whole ExchangeRequest.
func encode(census: Census, parameters: Parameters) -> PackedByteArray:
	var hello := Writer.new().integer(1, PROTOCOL_VERSION).integers(2, _capabilities(census)).text(3, name)
	for key in labels:
		hello.message(4, Writer.new().text(1, key).text(2, labels[key]))
	hello.text(5, Crypto.new().generate_random_bytes(16).hex_encode())
	if Route.launch_index() >= 0:
		hello.integer(6, Route.launch_index())
	for crowd in census.crowds:
		hello.message(7, _behavior(crowd))
	if census.arenas:
		hello.message(8, _arenas(census))
	for parameter in parameters.encode():
		hello.message(9, parameter)
	hello.number(10, step_duration).integer(11, max_episode_steps)
	if not Clock.is_headless():
		hello.text(13, "rgb_array")
	return Writer.new().message(2, hello).data


func _capabilities(census: Census) -> Array[Capability]:
	var offered: Array[Capability] = [Capability.RESTART, Capability.ATTACHMENTS]
	# Settling frames would pass for everyone.
	if settling_frames == 0:
		offered.append(Capability.PARTIAL_RESET)
	if census.crowds.all(func(crowd: Crowd) -> bool: return crowd.has_controls):
		offered.append(Capability.DEMONSTRATION)
	return offered


func _behavior(crowd: Crowd) -> Writer:
	var behavior := Writer.new().text(1, crowd.name)
	behavior.message(2, crowd.observation_space.encode()).message(3, crowd.action_space.encode())
	return behavior.integer(4, crowd.slots.size()).integer(5, int(crowd.mask_space != null))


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

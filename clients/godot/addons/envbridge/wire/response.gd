extends RefCounted
## One decoded message from the trainer. Only the members of its kind are set.

enum Kind { UNKNOWN, WELCOME, REFUSAL, RESET, STEP, SET_PARAMETERS, RENDER, RELEASE, QUIT }

const Faults := preload("faults.gd")
const Reader := preload("proto_reader.gd")
const Response := preload("response.gd")
const Tensor := preload("tensor.gd")
const Values := preload("values.gd")

const NO_SEED := -1

var kind := Kind.UNKNOWN
var number := 0

var capabilities: PackedInt64Array
var max_frame_bytes := 0
var reason := ""

var everything := false
var world_seed := NO_SEED
var options := {}
## What a reset or a step resets.
var reset := Selection.new()

var actions: Array[Actions] = []
var truncate := Selection.new()
var restart := false
var demonstration := false

var parameters := {}
var render_mode := ""


static func decode(data: PackedByteArray, attachment: PackedByteArray) -> Response:
	var message := Reader.new(data)
	var response := Response.new()
	if message.has(3):
		response._read_command(message.message(3), attachment)
	elif message.has(2):
		response.kind = Kind.WELCOME
		response.capabilities = message.message(2).integers(2)
		response.max_frame_bytes = message.message(2).integer(3)
	elif message.has(4):
		response.kind = Kind.REFUSAL
		response.reason = message.message(4).text(1)
	return response


func _read_command(command: Reader, attachment: PackedByteArray) -> void:
	number = command.integer(1)
	if command.has(3):
		_read_step(command.message(3), attachment)
	elif command.has(2):
		_read_reset(command.message(2), attachment)
	elif command.has(4):
		kind = Kind.SET_PARAMETERS
		parameters = Values.decode_named(command.message(4).messages(1), attachment)
	elif command.has(5):
		kind = Kind.RENDER
		render_mode = command.message(5).text(1)
	elif command.has(6):
		kind = Kind.RELEASE
	elif command.has(7):
		kind = Kind.QUIT


func _read_reset(message: Reader, attachment: PackedByteArray) -> void:
	kind = Kind.RESET
	everything = message.integer(1) != 0
	world_seed = message.integer(2) if message.has(2) else NO_SEED
	reset.read(message.message(3))
	options = Values.decode_named(message.messages(4), attachment)


func _read_step(message: Reader, attachment: PackedByteArray) -> void:
	kind = Kind.STEP
	for one in message.messages(1):
		actions.append(Actions.new(one.integer(1)))
		actions[-1].read(one, attachment)
	reset.read(message.message(2))
	truncate.read(message.message(3))
	restart = message.integer(4) != 0
	demonstration = message.integer(5) != 0


## Some agents and arenas, each with its seed.
class Selection:
	## From a behavior's index to a dictionary from slot to seed.
	var agents: Dictionary[int, Dictionary] = {}
	var arenas := {}

	func read(message: Reader) -> void:
		for some in message.messages(1):
			_pair(some.integers(2), some.signed_integers(3), agents.get_or_add(some.integer(1), {}))
		_pair(message.integers(2), message.signed_integers(3), arenas)

	## The seeds by id of one behavior's agents, or with -1, of the arenas.
	func of_table(behavior: int) -> Dictionary:
		return arenas if behavior < 0 else agents.get_or_add(behavior, {})

	func _pair(ids: PackedInt64Array, seeds: PackedInt64Array, pairs: Dictionary) -> void:
		for index in ids.size():
			pairs[ids[index]] = NO_SEED if seeds.is_empty() else seeds[index]


## One behavior's actions: a tensor for each leaf's key, with a row for each id.
class Actions:
	var behavior: int
	var ids: PackedInt64Array
	var columns: Dictionary[String, Tensor] = {}

	func _init(of_behavior: int) -> void:
		behavior = of_behavior

	func read(message: Reader, attachment: PackedByteArray) -> void:
		for column in message.messages(4):
			columns[column.text(1)] = Tensor.read(column.message(2), attachment)
		var count := message.integer(2)
		if columns.is_empty() or not columns.values().all(_has_rows.bind(count)):
			Faults.report("the trainer sent actions that are not %d rows" % count)
		elif message.has(3):
			ids = Tensor.read(message.message(3), attachment).numbers()
		else:
			ids = PackedInt64Array(range(count))

	func _has_rows(column: Tensor, count: int) -> bool:
		return column.shape.size() > 0 and column.shape[0] == count and column.data.size() >= count

extends RefCounted
## One stream with a trainer: commands in, ticks out. The game stands still while it waits for one.

const Agent := preload("../env_agent.gd")
const Clock := preload("clock.gd")
const Crowd := preload("crowd.gd")
const Faults := preload("../wire/faults.gd")
const Link := preload("../wire/link.gd")
const Parameters := preload("parameters.gd")
const Response := preload("../wire/response.gd")
const Tensor := preload("../wire/tensor.gd")
const TickWriter := preload("tick_writer.gd")
const World := preload("world.gd")
const Writer := preload("../wire/proto_writer.gd")

## A wait sleeps for this share of its length so far: short ones stay short, and long ones cost nothing.
const _SLEEP_SHARE := 1.0 / 16.0
const _SHORTEST_SLEEP_USEC := 10.0
const _LONGEST_SLEEP_USEC := 10_000.0
const _USEC_BEFORE_WINDOW_EVENTS := 100_000

var link: Link
var was_told_to_quit := false
var is_demonstrating := false
## Seconds without a command after which the trainer counts as gone; 0 for never.
var silence_timeout := 0.0
var frame_duration := 0.0

var _world: World
var _parameters: Parameters
var _window: Viewport
var _writer: TickWriter
var _ticks := 0
var _command := 0
## From a behavior's index to a dictionary from slot to action.
var _actions: Dictionary[int, Dictionary] = {}


func _init(on_link: Link, world: World, parameters: Parameters, window: Viewport) -> void:
	link = on_link
	_world = world
	_parameters = parameters
	_window = window
	_writer = TickWriter.new(world.census)
	world.stop()
	world.population.journal = _writer


func is_open() -> bool:
	return link.state == Link.State.OPEN


## Call this in each physics frame. It returns when the world needs the next, or the stream has ended.
func pass_frame() -> void:
	if _world.is_busy:
		_world.pass_frame()
		_answer_if_done()
	while is_open() and not _world.is_busy:
		var frame := _await_frame()
		if frame:
			_obey(Response.decode(frame[0], frame[1]))


## Tells the trainer that this is no crash, so that it does not launch the game again.
func say_goodbye(reason: String) -> void:
	_send(Writer.new().message(7, Writer.new().text(1, reason)))
	link.close(reason)


func _await_frame() -> Array[PackedByteArray]:
	var started := Time.get_ticks_usec()
	var frame := link.receive()
	while frame.is_empty() and is_open():
		var waited := Time.get_ticks_usec() - started
		if silence_timeout > 0.0 and waited > silence_timeout * 1e6:
			link.close("no command came within the bridge's silence_timeout")
		if waited > _USEC_BEFORE_WINDOW_EVENTS and not Clock.is_headless():
			DisplayServer.process_events()
		OS.delay_usec(int(clampf(waited * _SLEEP_SHARE, _SHORTEST_SLEEP_USEC, _LONGEST_SLEEP_USEC)))
		frame = link.receive()
	return frame


func _obey(command: Response) -> void:
	_command = command.number
	match command.kind:
		Response.Kind.STEP:
			_step(command)
		Response.Kind.RESET:
			_world.reset(command)
			_answer_if_done()
		Response.Kind.SET_PARAMETERS:
			_parameters.apply(command.parameters)
			_answer(Writer.new())
		Response.Kind.RENDER:
			_answer(Writer.new().message(5, Writer.new().message(5, _picture())))
		Response.Kind.RELEASE:
			_world.stop()
			_answer(Writer.new())
		Response.Kind.QUIT:
			was_told_to_quit = true
			link.close("it said to quit")
		Response.Kind.REFUSAL:
			link.refuse("it refused this simulator: " + command.reason)
		_:
			link.refuse("it sent a message of a kind that this add-on does not know")


func _step(command: Response) -> void:
	is_demonstrating = command.demonstration
	_writer.reports_actions = command.demonstration
	_actions.clear()
	for actions in command.actions:
		_actions[actions.behavior] = _by_slot(actions, _world.census.crowds[actions.behavior])
	if not Faults.any():
		_world.step(command, _demonstrate if command.demonstration else _choose)
	_answer_if_done()


func _by_slot(actions: Response.Actions, crowd: Crowd) -> Dictionary:
	var columns := []
	var sizes := PackedInt64Array()
	for key in crowd.action_leaves:
		columns.append(actions.columns[key].numbers())
		sizes.append(crowd.action_leaves[key].size)
	var by_slot := {}
	for row in actions.ids.size():
		var flat := []
		for leaf in columns.size():
			flat.append(columns[leaf].slice(row * sizes[leaf], (row + 1) * sizes[leaf]))
		by_slot[actions.ids[row]] = crowd.action_space.join(flat)
	return by_slot


func _choose(crowd: Crowd, agent: Agent) -> Variant:
	return _actions[crowd.index].get(agent.slot) if _actions.has(crowd.index) else null


func _demonstrate(crowd: Crowd, agent: Agent) -> Variant:
	var action: Variant = crowd.controls(agent)
	if action == null:
		Faults.report("%s: its _controls() must return an action for a demonstration" % agent.get_path())
	return action


func _picture() -> Writer:
	if Clock.is_headless():
		Faults.report("Godot draws nothing with --headless")
		return Writer.new()
	RenderingServer.force_draw()
	var image := _window.get_texture().get_image()
	image.convert(Image.FORMAT_RGB8)
	return Tensor.new(Tensor.Dtype.UINT8, [image.get_height(), image.get_width(), 3], image.get_data()).inline()


func _answer_if_done() -> void:
	if Faults.any() or not _world.is_busy:
		_answer(_writer.tick().number(3, _world.frames * frame_duration), _writer.attachment)
		_writer.clear()


func _answer(tick: Writer, attachment := PackedByteArray()) -> void:
	# The numbers and the envelope are still to come.
	var size := tick.data.size() + attachment.size() + 32
	if size > link.max_frame_bytes:
		var limit := "past the limit of %d; send less, or raise the server's max_frame_bytes" % link.max_frame_bytes
		Faults.report("a tick of %d bytes is %s" % [size, limit])
	if not Faults.any():
		_send(tick, attachment)
		return
	var problem := Faults.take()
	push_error("envbridge: " + problem)
	_world.stop()
	_send(Writer.new().message(6, Writer.new().text(1, problem)))


func _send(tick: Writer, attachment := PackedByteArray()) -> void:
	_ticks += 1
	link.send(Writer.new().message(3, tick.integer(1, _ticks).integer(2, _command)).data, attachment)

extends RefCounted
## One stream with a trainer: commands in, ticks out. The game stands still while it waits for one.

const Behavior := preload("behavior.gd")
const Clock := preload("clock.gd")
const Executor := preload("executor.gd")
const Faults := preload("../wire/faults.gd")
const Hello := preload("hello.gd")
const Link := preload("../wire/link.gd")
const OrdinaryTicks := preload("ordinary_ticks.gd")
const Parameters := preload("parameters.gd")
const PlannedFrames := preload("planned_frames.gd")
const Response := preload("../wire/response.gd")
const Space := preload("../env_space.gd")
const Tensor := preload("../wire/tensor.gd")
const TickJournal := preload("tick_journal.gd")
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

var _executor: Executor
var _parameters: Parameters
var _window: Viewport
var _journal: TickJournal
var _ordinary: OrdinaryTicks
## Null unless the trainer takes them.
var _planned: PlannedFrames
var _may_block: bool
var _ticks := 0
var _command := 0
var _is_step := false
## The simulated time of this tick so far, in frames.
var _frames := 0.0


func _init(on_link: Link, executor: Executor, parameters: Parameters, window: Viewport) -> void:
	link = on_link
	_executor = executor
	_parameters = parameters
	_window = window
	_may_block = Clock.is_headless() and link.can_wait()
	var census := executor.population.census
	_journal = TickJournal.new(census)
	_ordinary = OrdinaryTicks.new(census)
	_planned = (PlannedFrames.new(census) if Hello.Capability.PLANNED_FRAMES in link.capabilities else null)
	executor.stop()
	executor.population.journal = _journal
	executor.population.needs_slots = true


func is_open() -> bool:
	return link.state == Link.State.OPEN


## Call this when a physics frame of this length has passed. It returns when the next is needed, or the stream ends.
func pass_frame(length: float) -> void:
	if _executor.is_busy:
		if not _executor.is_overtime:
			_frames += length
		_executor.pass_frame()
		if _executor.is_busy and not Faults.any():
			return
		_answer_tick()
	serve()


## Answers commands until one needs frames, or the stream ends. A fault cuts short the one under way.
func serve() -> void:
	if _executor.is_busy and Faults.any():
		_answer_tick()
	while link.state == Link.State.OPEN and not _executor.is_busy:
		var frame := _await_frame()
		if frame.is_empty():
			return
		var is_planned := _planned != null and frame[0].is_empty()
		_obey(_planned.decode_step(frame[1]) if is_planned else Response.decode(frame[0], frame[1]))


## Tells the trainer that this is no crash, so that it does not launch the game again.
func say_goodbye(reason: String) -> void:
	_send(Writer.new().message(7, Writer.new().text(1, reason)))
	link.close(reason)


func _await_frame() -> Array[PackedByteArray]:
	# A window must go on answering, and a timeout needs a clock. Otherwise the kernel can do the waiting.
	if _may_block and silence_timeout == 0.0:
		return link.wait()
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
	_is_step = command.kind == Response.Kind.STEP
	match command.kind:
		Response.Kind.STEP:
			_step(command)
		Response.Kind.RESET:
			_executor.reset(command)
			_answer_if_done()
		Response.Kind.SET_PARAMETERS:
			_parameters.apply(command.parameters)
			_answer(Writer.new())
		Response.Kind.RENDER:
			_answer(Writer.new().message(5, Writer.new().message(5, _picture())))
		Response.Kind.RELEASE:
			_executor.stop()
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
	_journal.reports_actions = command.demonstration
	var behaviors := _executor.population.census.behaviors
	var by_behavior: Array[Array] = []
	for behavior in behaviors:
		var by_slot := []
		by_slot.resize(behavior.slots.size())
		by_behavior.append(by_slot)
		if command.demonstration:
			_ask_player(behavior, command.reset, by_slot)
	for actions in command.actions:
		_unpack(actions, behaviors[actions.behavior], by_behavior[actions.behavior])
	if not Faults.any():
		_executor.step(command, by_behavior)
	_answer_if_done()


## Puts each action, as _act takes it, at its agent's slot.
func _unpack(actions: Response.Actions, behavior: Behavior, by_slot: Array) -> void:
	var space := behavior.action_space
	var row := 0
	if space.kind != Space.Kind.DICT:
		var numbers: Variant = actions.columns[""].numbers()
		var is_one_number := space.kind == Space.Kind.DISCRETE
		var size := space.size
		for id in actions.ids:
			by_slot[id] = (numbers[row] if is_one_number else numbers.slice(row * size, (row + 1) * size))
			row += 1
		return
	var leaves := behavior.action_leaves.values()
	var columns := behavior.action_leaves.keys().map(
		func(key: String) -> Variant: return actions.columns[key].numbers()
	)
	for id in actions.ids:
		var flat := []
		for leaf in leaves.size():
			flat.append(columns[leaf].slice(row * leaves[leaf].size, (row + 1) * leaves[leaf].size))
		by_slot[id] = space.join(flat)
		row += 1


func _ask_player(behavior: Behavior, reset: Response.Selection, by_slot: Array) -> void:
	for episode in behavior.present:
		var is_reset: bool = reset.agents.get(behavior.index, {}).has(episode.slot)
		if episode.is_asking and not (is_reset or (episode.arena != null and reset.arenas.has(episode.arena.slot))):
			by_slot[episode.slot] = behavior.controls(episode.node)
			if by_slot[episode.slot] == null:
				Faults.report("%s: its _controls() must return an action for a demonstration" % episode.node.get_path())


func _picture() -> Writer:
	if Clock.is_headless():
		Faults.report("Godot draws nothing with --headless")
		return Writer.new()
	RenderingServer.force_draw()
	var image := _window.get_texture().get_image()
	image.convert(Image.FORMAT_RGB8)
	return Tensor.new(Tensor.Dtype.UINT8, [image.get_height(), image.get_width(), 3], image.get_data()).inline()


func _answer_if_done() -> void:
	if Faults.any() or not _executor.is_busy:
		_answer_tick()


func _answer_tick() -> void:
	var elapsed := _frames * frame_duration
	var planned := PackedByteArray()
	if _planned != null and _is_step and not Faults.any():
		planned = _planned.encode_tick(_journal.events, _command, elapsed)
	if planned and planned.size() <= link.max_frame_bytes:
		_ticks += 1
		link.send(PackedByteArray(), planned)
	elif Faults.any():
		_answer(Writer.new())
	else:
		_answer(_ordinary.encode(_journal.events).number(3, elapsed), _ordinary.attachment)
	_journal.clear()
	_frames = 0.0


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
	_executor.stop()
	_send(Writer.new().message(6, Writer.new().text(1, problem)))


func _send(tick: Writer, attachment := PackedByteArray()) -> void:
	_ticks += 1
	link.send(Writer.new().message(3, tick.integer(1, _ticks).integer(2, _command)).data, attachment)

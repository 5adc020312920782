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
const QuietTicks := preload("quiet_ticks.gd")
const Response := preload("../wire/response.gd")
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
var _behaviors: Array[Behavior]
var _parameters: Parameters
var _window: Viewport
var _journal: TickJournal
var _ordinary: OrdinaryTicks
## Null unless the trainer takes them.
var _planned: PlannedFrames
## Null unless they suit the game too.
var _quiet: QuietTicks
var _may_block: bool
var _faults := Faults.found
var _ticks := 0
var _command := 0
## The reset or step that has not been answered yet, or null.
var _under_way: Response


func _init(on_link: Link, executor: Executor, parameters: Parameters, window: Viewport) -> void:
	link = on_link
	_executor = executor
	_parameters = parameters
	_window = window
	_may_block = Clock.is_headless() and link.can_wait()
	var census := executor.population.census
	_behaviors = census.behaviors
	_journal = TickJournal.new(census)
	_ordinary = OrdinaryTicks.new(census)
	if Hello.Capability.PLANNED_FRAMES in link.capabilities:
		_planned = PlannedFrames.new(census)
		_quiet = QuietTicks.new(census) if QuietTicks.suits(census) else null
	executor.stop()
	executor.population.journal = _journal
	executor.population.needs_slots = true


## Answers commands until one needs frames. A fault cuts short the one under way. Returns false if the stream ends.
func serve() -> bool:
	while link.state == Link.State.OPEN:
		if _under_way != null:
			if _executor.is_busy and not _faults:
				return true
			_answer_tick()
		# A window must go on answering, and a timeout needs a clock. Otherwise the kernel can do the waiting.
		var has_come := link.receive(true) if _may_block and silence_timeout == 0.0 else _poll_for_frame()
		if not has_come:
			break
		if _planned != null and link.message.is_empty():
			_step(_planned.decode_step(link.attachment))
		else:
			_obey(Response.decode(link.message, link.attachment))
	return false


## Tells the trainer that this is no crash, so that it does not launch the game again.
func say_goodbye(reason: String) -> void:
	_send(Writer.new().message(7, Writer.new().text(1, reason)))
	link.close(reason)


## Returns false if the stream ends first.
func _poll_for_frame() -> bool:
	var started := Time.get_ticks_usec()
	while not link.receive():
		if link.state != Link.State.OPEN:
			return false
		var waited := Time.get_ticks_usec() - started
		if silence_timeout > 0.0 and waited > silence_timeout * 1e6:
			link.close("no command came within the bridge's silence_timeout")
		if waited > _USEC_BEFORE_WINDOW_EVENTS and not Clock.is_headless():
			DisplayServer.process_events()
		OS.delay_usec(int(clampf(waited * _SLEEP_SHARE, _SHORTEST_SLEEP_USEC, _LONGEST_SLEEP_USEC)))
	return true


func _obey(command: Response) -> void:
	_command = command.number
	match command.kind:
		Response.Kind.STEP:
			_step(command)
		Response.Kind.RESET:
			_under_way = command
			_executor.reset(command)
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
	_under_way = command
	is_demonstrating = command.demonstration
	_journal.reports_actions = is_demonstrating
	var by_behavior := []
	for behavior in _behaviors:
		var by_slot := []
		by_slot.resize(behavior.slots.size())
		by_behavior.append(by_slot)
		if is_demonstrating:
			_ask_player(behavior, command.reset, by_slot)
	for actions in command.actions:
		_behaviors[actions.behavior].unpack_actions(actions, by_behavior[actions.behavior])
	if not _faults:
		_executor.step(command, by_behavior)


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


func _answer_tick() -> void:
	var is_step := _under_way.kind == Response.Kind.STEP
	var elapsed := _executor.frames * frame_duration
	_command = _under_way.number
	_under_way = null
	var planned := PackedByteArray()
	if _quiet != null and is_step and not (is_demonstrating or _journal.events or _faults):
		planned = _quiet.encode(_command, elapsed)
	if planned:
		_answer_planned(planned)
		return
	if not _faults:
		_executor.report_running()
	if _planned != null and is_step and not _faults:
		planned = _planned.encode_tick(_journal.events, _command, elapsed)
	if planned:
		_answer_planned(planned)
	elif _faults:
		_answer(Writer.new())
	else:
		_answer(_ordinary.encode(_journal.events).number(3, elapsed), _ordinary.attachment)
	_journal.clear()


func _answer_planned(tick: PackedByteArray) -> void:
	if _faults or tick.size() > link.max_frame_bytes:
		_answer(Writer.new(), tick)
	else:
		_ticks += 1
		link.send(PackedByteArray(), tick)


func _answer(tick: Writer, attachment := PackedByteArray()) -> void:
	# The numbers and the envelope are still to come.
	var size := tick.data.size() + attachment.size() + 32
	if size > link.max_frame_bytes:
		var limit := "past the limit of %d; send less, or raise the server's max_frame_bytes" % link.max_frame_bytes
		Faults.report("a tick of %d bytes is %s" % [size, limit])
	if not _faults:
		_send(tick, attachment)
		return
	var problem := Faults.take()
	push_error("envbridge: " + problem)
	_executor.stop()
	_send(Writer.new().message(6, Writer.new().text(1, problem)))


func _send(tick: Writer, attachment := PackedByteArray()) -> void:
	_ticks += 1
	link.send(Writer.new().message(3, tick.integer(1, _ticks).integer(2, _command)).data, attachment)

class_name EnvBridge
extends Node
## Connects the scene's agents to an envbridge trainer. Add one to the scene, or as an autoload.
##
## With no trainer the game still runs, on each agent's policy or controls. The settings are read
## once, in the first physics frame.

## Everything is about to be reset. It comes before every arena's and agent's own reset.
signal resetting(options: Dictionary)
signal trainer_connected
signal trainer_disconnected(reason: String)

enum Dialling { IN_DEBUG_BUILDS, ALWAYS, ONLY_WHEN_LAUNCHED }

const Census := preload("runtime/census.gd")
const Clock := preload("runtime/clock.gd")
const Dialler := preload("runtime/dialler.gd")
const Executor := preload("runtime/executor.gd")
const Faults := preload("wire/faults.gd")
const Hello := preload("runtime/hello.gd")
const Imports := preload("runtime/imports.gd")
const Lifecycle := preload("runtime/lifecycle.gd")
const LocalPlay := preload("runtime/local_play.gd")
const Parameters := preload("runtime/parameters.gd")
const Population := preload("runtime/population.gd")
const Route := preload("wire/route.gd")
const ScriptErrors := preload("runtime/script_errors.gd")
const Session := preload("runtime/session.gd")
const Training := preload("runtime/training.gd")

const _GROUP := &"envbridge_bridges"

## Physics frames in a step.
@export_range(1, 60, 1, "or_greater") var decision_period := 4
## Physics frames between a reset and the first observation, for areas and rays to catch up.
@export_range(0, 10, 1, "or_greater") var settling_frames := 2
## Episodes are truncated after this many steps; 0 for no limit.
@export_range(0, 10000, 1, "or_greater") var max_episode_steps := 0
## The trainer may set this node's exported bools, numbers and strings.
@export var parameter_node: Node
## Scenes with the kinds of agent that are not there at the start.
@export var spawned_scenes: Array[PackedScene] = []
## How many times real time a game with a window trains at; 0 for no limit. Headless has no limit.
@export_range(0, 64, 1, "or_greater") var window_speed := 1
## With no trainer, arenas and lone agents decide in different frames, which spreads the cost of their policies.
@export var stagger_decisions := true
## While training, any script error fails the step, and not only one in an agent's, arena's or sensor's code.
@export var strict := false
## A launched, headless game gives up if no agent has come by this time after its start.
@export_range(0.0, 600.0, 1.0, "or_greater", "suffix:s") var menu_timeout := 20.0

@export_group("Connection")
## When a game that was started by hand looks for a trainer.
@export var dialling := Dialling.IN_DEBUG_BUILDS
## The trainer's tcp lane. ENVBRIDGE_TCP_ADDRESS overrides it.
@export var address := "127.0.0.1:9631"
## Shown in the trainer's errors and reports. The default is the project's name.
@export var simulator_name := ""
## Environments can claim simulators by label.
@export var labels: Dictionary[String, String] = {}
## Use TLS, trusting the system's certificates unless [member tls_certificates] is set.
@export var use_tls := false
## A PEM file of the certificates to trust, which turns TLS on. ENVBRIDGE_TLS_CA overrides it.
@export_global_file("*.pem", "*.crt") var tls_certificates := ""
## The name in the trainer's certificate, if it is not the host's. ENVBRIDGE_TLS_NAME overrides it.
@export var tls_name := ""
## Hang up after this long without a command, as when the trainer's host vanishes; 0 for never.
@export_range(0.0, 3600.0, 0.1, "or_greater", "suffix:s") var silence_timeout := 0.0

## The trainer's token. It is not exported, to keep it out of scene files. ENVBRIDGE_TOKEN overrides it.
var token := ""
## How many script errors outside the agents', arenas' and sensors' code there have been while training.
var script_error_count: int:
	get:
		return _script_errors.count

var _script_errors := ScriptErrors.new()
var _is_launched := Route.launch_index() >= 0
var _has_stopped := false
var _has_told_of_dialling := false
var _has_seen_agent := true
var _speed_flag := _flag("speed")
var _scene_id := 0
var _clock: Clock
var _census: Census
var _lifecycle: Lifecycle
var _parameters: Parameters
var _dialler: Dialler
var _training: Training
var _local_play: LocalPlay


func _notification(what: int) -> void:
	match what:
		NOTIFICATION_ENTER_TREE:
			add_to_group(_GROUP)
			_has_stopped = false
			_script_errors.is_listening = _is_launched
			_script_errors.is_strict = strict
			OS.add_logger(_script_errors)
			get_tree().physics_frame.connect(_on_physics_frame)
			get_tree().node_added.connect(_on_node_added)
		NOTIFICATION_WM_CLOSE_REQUEST:
			if get_tree().auto_accept_quit:
				_shut_down("the window was closed")
		NOTIFICATION_EXIT_TREE:
			_shut_down("the game quit, or its EnvBridge left the scene (make it an autoload to change scenes)")
			OS.remove_logger(_script_errors)
			get_tree().physics_frame.disconnect(_on_physics_frame)
			get_tree().node_added.disconnect(_on_node_added)


## Whether a trainer is driving.
func is_training() -> bool:
	return _training != null


## This signal comes after the last step's contacts and area signals, and before any _physics_process.
func _on_physics_frame() -> void:
	if not _training and not _has_stopped:
		_pass_frame_alone()
	if _training and not _training.pass_frame(get_physics_process_delta_time()):
		# A callback may have taken the bridge out of the tree meanwhile.
		if _training:
			_end_training()


func _on_node_added(node: Node) -> void:
	_has_seen_agent = _has_seen_agent or node is Census.Agent
	if _lifecycle != null:
		_lifecycle.population.on_node_added(node)
	if _training != null:
		Training.follow_physics(node)


func _pass_frame_alone() -> void:
	if _clock == null:
		_start()
	# What a trainer is told is read from the first agents that a scene has, such as the one after a menu.
	if _has_seen_agent and (_census == null or _scene_id != _current_scene_id()) and not _has_stopped:
		_take_census()
	_has_seen_agent = false
	if _has_stopped:
		return
	if _census == null:
		_await_agents()
		return
	if _dialler != null:
		_dial()
	if _training == null and not _has_stopped:
		_play()


func _start() -> void:
	_clock = Clock.new()
	_parameters = Parameters.new(parameter_node)
	if get_tree().get_node_count_in_group(_GROUP) > 1:
		Faults.report("the scene has more than one EnvBridge")
	if decision_period < 1 or settling_frames < 0:
		Faults.report("decision_period must be at least 1, and settling_frames at least 0")
	if _speed_flag and not (_speed_flag.is_valid_int() and _speed_flag.to_int() >= 0):
		Faults.report('--envbridge-speed must be a whole number, or 0 for no limit, not "%s"' % _speed_flag)
	# A missing import is the cause of whatever else has gone wrong.
	var problem := Imports.problem_with(get_tree().current_scene)
	if problem or Faults.any():
		_fail(problem if problem else Faults.take())


func _take_census() -> void:
	var census := Census.new(get_tree().root, spawned_scenes)
	if census.behaviors.is_empty():
		# A level's arena may come before its agents.
		Faults.take()
		return
	_census = census
	_scene_id = _current_scene_id()
	_dialler = null
	if census.has_cameras and Clock.is_headless():
		Faults.report(
			"camera sensors see nothing with --headless; leave it out, and use xvfb-run if there is no screen"
		)
	if census.has_cameras and settling_frames == 0:
		Faults.report("camera sensors need settling_frames of at least 1, or they would show the last episode")
	if not Faults.any() and _should_dial():
		var route := Route.new(address, token, use_tls, tls_certificates, tls_name)
		_dialler = Dialler.new(route, _hello().encode(census, _parameters))
	if Faults.any() and _should_dial():
		_give_up_dialling(Faults.take())


## A trainer and local play each begin with whoever is in the tree, whatever places the other had for them.
func _renew_population() -> void:
	_drop_population()
	_lifecycle = Lifecycle.new(Population.new(_census, get_tree().root), settling_frames)


func _drop_population() -> void:
	if _lifecycle != null:
		_lifecycle.population.close()
	_lifecycle = null
	_local_play = null


func _current_scene_id() -> int:
	return 0 if get_tree().current_scene == null else get_tree().current_scene.get_instance_id()


## Nobody can press a menu's button in a headless game.
func _await_agents() -> void:
	if _is_launched and Clock.is_headless() and Time.get_ticks_msec() > menu_timeout * 1000.0:
		var fix := "add one, list those to come in the bridge's spawned_scenes, or raise its menu_timeout"
		_fail("the scene has no EnvAgent after %s s; %s" % [menu_timeout, fix])


func _should_dial() -> bool:
	if _is_launched:
		return true
	if "--envbridge-offline" in OS.get_cmdline_user_args():
		return false
	return dialling == Dialling.ALWAYS or (dialling == Dialling.IN_DEBUG_BUILDS and OS.is_debug_build())


func _hello() -> Hello:
	var hello := Hello.new()
	hello.name = (simulator_name if simulator_name else ProjectSettings.get_setting("application/config/name", ""))
	hello.labels = labels
	hello.step_duration = decision_period * _clock.frame_duration
	hello.max_episode_steps = max_episode_steps
	return hello


func _dial() -> void:
	var link := _dialler.poll()
	while _is_launched and link == null and _dialler.problem.is_empty():
		OS.delay_msec(1)
		link = _dialler.poll()
	if link != null:
		_begin_training(link)
	elif _is_launched or _dialler.was_refused:
		_give_up_dialling(_dialler.problem)
	elif _dialler.problem and not _has_told_of_dialling:
		_has_told_of_dialling = true
		print("envbridge: %s; playing alone, and dialling until one answers" % _dialler.problem)


func _begin_training(link: Dialler.Link) -> void:
	_renew_population()
	_script_errors.is_listening = true
	var executor := Executor.new(_lifecycle, decision_period)
	executor.resetting.connect(resetting.emit)
	var session := Session.new(link, executor, _parameters, get_tree().root)
	session.silence_timeout = silence_timeout
	session.frame_duration = _clock.frame_duration
	_training = Training.new(get_tree(), session, executor, _clock)
	_training.speed = _speed(Clock.UNLIMITED if Clock.is_headless() else window_speed)
	_training.demonstration_speed = _speed(1)
	print("envbridge: connected to the trainer at ", _dialler.route.address)
	trainer_connected.emit()


func _end_training() -> void:
	var session := _training.session
	var reason := "the trainer at %s is gone: %s" % [_dialler.route.address, session.link.problem]
	_training.stop()
	_training = null
	_script_errors.is_listening = false
	Faults.take()
	_parameters.restore_defaults()
	trainer_disconnected.emit(reason)
	if session.link.was_refused:
		_give_up_dialling(reason)
	elif session.was_told_to_quit or _is_launched:
		print("envbridge: %s; quitting" % reason)
		_shut_down(reason)
		get_tree().quit()
	else:
		print("envbridge: %s; playing alone, and dialling again" % reason)
		_has_told_of_dialling = true


func _play() -> void:
	if _local_play == null:
		_start_playing()
	elif not get_tree().paused:
		_local_play.pass_frame()
	if _local_play == null:
		return
	if _speed_flag:
		_clock.begin_frame(get_physics_process_delta_time(), false)
	if Clock.is_headless() and _local_play.is_stuck():
		_fail("no agent can play")


func _start_playing() -> void:
	_renew_population()
	_local_play = LocalPlay.new(_lifecycle)
	_local_play.policy_override = _load_policy(_flag("policy"))
	_local_play.period = decision_period
	_local_play.max_episode_steps = max_episode_steps
	_local_play.staggers = stagger_decisions
	_clock.set_speed(_speed(1))
	resetting.emit({})
	# A handler may have taken the bridge out of the tree.
	if _local_play != null:
		_local_play.start()


func _load_policy(path: String) -> JSON:
	if path.is_empty():
		return null
	var file := JSON.new()
	file.set_path_cache(path)
	if file.parse(FileAccess.get_file_as_string(path)) != OK:
		Faults.report("cannot read %s as JSON; give an absolute path to a file from `envbridge export`" % path)
	return file


## The command line overrides every other speed.
func _speed(usual: int) -> int:
	return _speed_flag.to_int() if _speed_flag else usual


func _give_up_dialling(problem: String) -> void:
	_dialler = null
	if _is_launched or Clock.is_headless():
		_fail(problem)
	else:
		push_error("envbridge: " + problem)


## Where nobody is watching, an exit code is the only way to be noticed.
func _fail(problem: String) -> void:
	push_error("envbridge: " + problem)
	_shut_down(problem)
	if _is_launched or Clock.is_headless():
		get_tree().quit(1)


func _shut_down(reason: String) -> void:
	_has_stopped = true
	_has_seen_agent = true
	_script_errors.is_listening = false
	if _training != null:
		_training.session.say_goodbye(reason)
		_training.stop()
		_training = null
	_drop_population()
	_census = null
	_dialler = null
	if _clock != null:
		_clock.restore()


## The value of --envbridge-NAME=VALUE, which comes after `--` on the command line, or "".
static func _flag(flag_name: String) -> String:
	for argument in OS.get_cmdline_user_args():
		if argument.begins_with("--envbridge-%s=" % flag_name):
			return argument.split("=", true, 1)[1]
	return ""

extends RefCounted
## Sets how fast simulated time runs, and keeps every physics frame's delta as it was.
##
## Multiplying the tick rate and the time scale alike leaves the delta alone. For no limit, the rate
## is more than the engine can reach, and each pass of the main loop runs exactly one physics frame.

const Faults := preload("../wire/faults.gd")

const UNLIMITED := 0

## At 60 ticks a second this allows a frame every 2 µs, which is less than an empty one takes.
const _HIGHEST_FACTOR := 8192
const _MSEC_BETWEEN_DRAWS := 100
## At 0 the physics would not step at all, and so would not notice a body that was moved.
const _TIMELESS_SCALE := 1e-4
const _DELTA_TOLERANCE := 1e-6

## Simulated seconds in a physics frame.
var frame_duration := Engine.time_scale / Engine.physics_ticks_per_second
## How long a frame is now, as a share of that. Slow motion makes it less than 1.
var frame_length := 1.0

var _speed := 1
var _factor := 1
var _is_accelerating := false
var _draws_rarely := false
var _is_timeless := false
var _last_pass := -1
var _next_draw := 0
var _ticks := Engine.physics_ticks_per_second
var _first_scale := Engine.time_scale
## The time scale as the game means it.
var _game_scale := Engine.time_scale
var _applied_scale := Engine.time_scale
var _wanted_delta := frame_duration
var _max_steps := Engine.max_physics_steps_per_frame
var _max_fps := Engine.max_fps
var _jitter_fix := Engine.physics_jitter_fix
var _sleep := OS.low_processor_usage_mode_sleep_usec
var _vsync := DisplayServer.window_get_vsync_mode()


static func is_headless() -> bool:
	return DisplayServer.get_name() == "headless"


## A multiple of real time, or UNLIMITED.
func set_speed(speed: int) -> void:
	if speed == _speed:
		return
	if Engine.time_scale != _applied_scale:
		_follow_the_game()
	_speed = speed
	var is_unlimited := speed == UNLIMITED
	_is_accelerating = is_unlimited
	_draws_rarely = is_unlimited and not is_headless()
	_multiply(1 if is_unlimited else speed)
	Engine.max_physics_steps_per_frame = 1 if is_unlimited else _max_steps * speed
	Engine.max_fps = 0 if is_unlimited else _max_fps
	Engine.physics_jitter_fix = 0.0 if is_unlimited else _jitter_fix
	OS.low_processor_usage_mode_sleep_usec = 0 if is_unlimited else _sleep
	if not is_headless():
		RenderingServer.render_loop_enabled = not is_unlimited
		DisplayServer.window_set_vsync_mode(DisplayServer.VSYNC_DISABLED if is_unlimited else _vsync)
	_last_pass = -1


## Gives time back to the game, at its own speed.
func restore() -> void:
	set_speed(1)
	let_time_pass()


## The next frame will take time. Saying so early saves the frame in which the engine would still have the old scale.
func let_time_pass() -> void:
	if _is_timeless:
		_is_timeless = false
		_multiply(_factor)


## Call this as each physics frame begins, with its delta. Returns whether that is the one that is wanted.
##
## The engine reads the time scale once in each pass, so a change shows only in a later frame.
func begin_frame(delta: float, is_timeless: bool) -> bool:
	if Engine.get_time_scale() != _applied_scale or Engine.get_physics_ticks_per_second() != _ticks * _factor:
		_follow_the_game()
	if is_timeless != _is_timeless:
		_is_timeless = is_timeless
		_multiply(_factor)
	if _is_accelerating:
		_accelerate()
	if _draws_rarely and Time.get_ticks_msec() >= _next_draw:
		RenderingServer.force_draw()
		_next_draw = Time.get_ticks_msec() + _MSEC_BETWEEN_DRAWS
	return absf(delta - _wanted_delta) <= _wanted_delta * _DELTA_TOLERANCE


## Whether frames need nothing of `begin_frame`, for as long as their delta and the time scale stay the same.
func is_steady() -> bool:
	return not (_is_accelerating or _draws_rarely)


## Whether it runs at this speed, and the game has not changed the engine's settings since `begin_frame`.
func is_set_to(speed: int) -> bool:
	var has_rate := Engine.get_physics_ticks_per_second() == _ticks * _factor
	return speed == _speed and has_rate and Engine.get_time_scale() == _applied_scale


## The game has set the time scale or the tick rate itself, as for slow motion.
func _follow_the_game() -> void:
	var scale := Engine.time_scale
	var ticks := Engine.physics_ticks_per_second
	if ticks != _ticks * _factor and ticks != _ticks:
		Faults.report("the game set Engine.physics_ticks_per_second, which must stay the same while it trains")
	# The bridge's own factor is in anything that the game worked out from the value that it read.
	if scale != _applied_scale and _factor > 1 and scale > maxf(_first_scale, 1.0):
		Faults.report(
			(
				("the game set Engine.time_scale to %s. While it trains, the bridge multiplies that value: " % scale)
				+ "set it to a number of at most 1 that was not read from it, or run Godot with --fixed-fps 60"
			)
		)
	elif scale != _applied_scale:
		_game_scale = scale
		frame_length = scale / _first_scale
	_multiply(_factor)


## With --fixed-fps the engine has no limit already, and would run every tick between two _process
## calls. Scripts cannot read that flag, so the rate rises slowly enough to notice.
func _accelerate() -> void:
	var this_pass := Engine.get_process_frames()
	if this_pass == _last_pass and _factor > 2:
		_is_accelerating = false
		_multiply(1)
	elif this_pass != _last_pass:
		_is_accelerating = _factor < _HIGHEST_FACTOR
		_multiply(mini(_factor * 2, _HIGHEST_FACTOR))
	_last_pass = this_pass


func _multiply(factor: int) -> void:
	_factor = factor
	_wanted_delta = (_TIMELESS_SCALE if _is_timeless else _game_scale) / _ticks
	_applied_scale = (_TIMELESS_SCALE if _is_timeless else _game_scale) * factor
	Engine.physics_ticks_per_second = _ticks * factor
	Engine.time_scale = _applied_scale

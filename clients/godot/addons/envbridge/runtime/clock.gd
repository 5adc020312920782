extends RefCounted
## Sets how fast simulated time runs, and keeps every physics frame's delta as it was.
##
## Multiplying the tick rate and the time scale alike leaves the delta alone. For no limit, the rate
## is more than the engine can reach, and each pass of the main loop runs exactly one physics frame.

const UNLIMITED := 0

const _HIGHEST_FACTOR := 1024
const _MSEC_BETWEEN_DRAWS := 100

## Simulated seconds in a physics frame.
var frame_duration := Engine.time_scale / Engine.physics_ticks_per_second

var _speed := 1
var _factor := 1
var _has_fixed_fps := false
var _last_pass := -1
var _next_draw := 0
var _ticks := Engine.physics_ticks_per_second
var _time_scale := Engine.time_scale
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
	_speed = speed
	var is_unlimited := speed == UNLIMITED
	_multiply(1 if is_unlimited else speed)
	Engine.max_physics_steps_per_frame = 1 if is_unlimited else _max_steps * speed
	Engine.max_fps = 0 if is_unlimited else _max_fps
	Engine.physics_jitter_fix = 0.0 if is_unlimited else _jitter_fix
	OS.low_processor_usage_mode_sleep_usec = 0 if is_unlimited else _sleep
	if not is_headless():
		RenderingServer.render_loop_enabled = not is_unlimited
		DisplayServer.window_set_vsync_mode(DisplayServer.VSYNC_DISABLED if is_unlimited else _vsync)
	_last_pass = -1


## Call this in each physics frame.
func pass_frame() -> void:
	if _speed != UNLIMITED:
		return
	_accelerate()
	if Time.get_ticks_msec() >= _next_draw and not is_headless():
		RenderingServer.force_draw()
		_next_draw = Time.get_ticks_msec() + _MSEC_BETWEEN_DRAWS


## With --fixed-fps the engine has no limit already, and would run every tick between two _process
## calls. Scripts cannot read that flag, so the rate rises slowly enough to notice.
func _accelerate() -> void:
	var this_pass := Engine.get_process_frames()
	if this_pass == _last_pass and _factor > 2:
		_has_fixed_fps = true
		_multiply(1)
	elif this_pass != _last_pass and _factor < _HIGHEST_FACTOR and not _has_fixed_fps:
		_multiply(_factor * 2)
	_last_pass = this_pass


func _multiply(factor: int) -> void:
	_factor = factor
	Engine.physics_ticks_per_second = _ticks * factor
	Engine.time_scale = _time_scale * factor

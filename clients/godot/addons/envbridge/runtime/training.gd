extends RefCounted
## Runs the engine's frames for a trainer, each with the delta that it should have, or else not at all.

const Clock := preload("clock.gd")
const Executor := preload("executor.gd")
const Faults := preload("../wire/faults.gd")
const RigidBodies := preload("rigid_bodies.gd")
const Session := preload("session.gd")
const Standstill := preload("standstill.gd")

const _LONGEST_PAUSE_MSEC := 3000
const _MOST_SKIPPED_FRAMES := 1000

var session: Session
## Multiples of real time, or Clock.UNLIMITED.
var speed := 1
var demonstration_speed := 1

var _tree: SceneTree
var _executor: Executor
var _clock: Clock
var _standstill: Standstill
var _bodies: RigidBodies
var _is_over := false
## The delta and the time scale with which the next frame needs nothing but to be counted. NAN if it needs more.
var _steady_delta := NAN
var _steady_scale := NAN
var _skipped_frames := 0
## Whether the latest step of the physics took no time.
var _was_timeless := false
## When the game paused its tree, or -1.
var _paused_since := -1


func _init(tree: SceneTree, of_session: Session, executor: Executor, clock: Clock) -> void:
	session = of_session
	_tree = tree
	_executor = executor
	_clock = clock
	_standstill = Standstill.new(tree)
	_bodies = RigidBodies.new(tree)
	tree.root.find_children("*", "", true, false).map(follow_physics)


## At full speed the delta of _process follows the wall clock, so a seed would not repeat what depends on it.
static func follow_physics(node: Node) -> void:
	RigidBodies.follow(node)
	if node is Timer:
		node.process_callback = Timer.TIMER_PROCESS_PHYSICS
	elif node is AnimationMixer and node.callback_mode_process == AnimationMixer.ANIMATION_CALLBACK_MODE_PROCESS_IDLE:
		node.callback_mode_process = AnimationMixer.ANIMATION_CALLBACK_MODE_PROCESS_PHYSICS


## Call this as each physics frame begins, with its delta. Returns whether the trainer is still there.
func pass_frame(delta: float) -> bool:
	if delta == _steady_delta and not _tree.is_paused():
		if _executor.pass_frame() and Engine.get_time_scale() == _steady_scale:
			return true
	elif _standstill.is_active:
		_finish_held_frame()
	elif _tree.is_paused() and _executor.is_busy:
		_wait_for_the_game()
	else:
		_paused_since = -1
		_executor.pass_frame()
	if not session.serve():
		_is_over = true
	elif not _is_over:
		_begin_frame(delta)
	return not _is_over


## Gives the game back its time. A callback that takes the bridge out of the tree does so in the middle of a tick.
func stop() -> void:
	_is_over = true
	_executor.stop()
	_bodies.finish_frame()
	_standstill.release()
	_clock.restore()


func _finish_held_frame() -> void:
	_bodies.finish_frame()
	if _skipped_frames:
		return
	# The game's callbacks must find the tree as the game left it, and be free to change it.
	if _executor.is_last_frame():
		_standstill.release()
	_executor.pass_frame()


func _begin_frame(delta: float) -> void:
	var is_overtime := _executor.is_overtime
	var wanted_speed := demonstration_speed if session.is_demonstrating else speed
	if delta == _steady_delta and not (is_overtime or _tree.is_paused()) and _clock.is_set_to(wanted_speed):
		return
	_clock.set_speed(wanted_speed)
	var has_right_delta := _clock.begin_frame(delta, is_overtime)
	_executor.frame_length = _clock.frame_length
	_steady_delta = NAN
	if _tree.is_paused() and not _standstill.is_active:
		return
	if not has_right_delta:
		_skip_frame()
		return
	_skipped_frames = 0
	if is_overtime:
		_hold_frame()
	elif _standstill.is_active:
		_standstill.release()
	elif _clock.is_steady():
		_steady_delta = delta
		_steady_scale = Engine.get_time_scale()
	_was_timeless = is_overtime


func _hold_frame() -> void:
	var is_last := _executor.is_last_frame()
	if is_last and not _was_timeless and RigidBodies.is_jolt():
		# Jolt carries a step's impulses over, times the ratio of the deltas. Those of a second step are next to none.
		_standstill.skip_frame(true)
		_skipped_frames = 1
	else:
		_standstill.hold(_executor.lifecycle.settling, _executor.population.everyone)
		if is_last:
			_clock.let_time_pass()
	_bodies.guard_frame()


func _skip_frame() -> void:
	_standstill.skip_frame()
	_skipped_frames += 1
	if _skipped_frames > _MOST_SKIPPED_FRAMES:
		_skipped_frames = 1
		Faults.report("a script that runs while paused sets Engine.time_scale in every frame; set it only on a change")


## Paused frames don't count. In a headless game nobody can end a pause, so the step would never be answered.
func _wait_for_the_game() -> void:
	_was_timeless = false
	var now := Time.get_ticks_msec()
	if _paused_since < 0:
		_paused_since = now
	elif now - _paused_since > _LONGEST_PAUSE_MSEC and Clock.is_headless():
		_paused_since = -1
		Faults.report("the scene tree is paused, so no step can pass; set get_tree().paused = false while training")

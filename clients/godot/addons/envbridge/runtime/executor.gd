extends RefCounted
## Carries out a trainer's resets and steps on the scene, one physics frame at a time, with no I/O.
##
## A step lasts for exactly the decision period. What it resets or restarts begins early enough to settle by then.
## What ends or joins too late for that settles in overtime, in which no time passes for anyone.

signal resetting(options: Dictionary)

const Agent := preload("../env_agent.gd")
const Episode := preload("episode.gd")
const Faults := preload("../wire/faults.gd")
const Lifecycle := preload("lifecycle.gd")
const Population := preload("population.gd")
const Response := preload("../wire/response.gd")

const _MOST_FRAMES_FOR_AN_ARENA := 600

var lifecycle: Lifecycle
var population: Population
## Whether a tick is under way and needs more frames.
var is_busy := false
## Whether those frames must take no time.
var is_overtime := false
## The simulated time of the tick so far, in frames.
var frames := 0.0
## How much a frame adds to that. Slow motion makes it less than 1.
var frame_length := 1.0

var _period: int
var _command: Response
var _targets: Array[Episode] = []
## Whether some truncated episode has not ended yet. Its last action may outlast the step that named it.
var _has_truncations := false
var _frames_left := 0
## The value of `_frames_left` at which the step's targets are reset and what has ended is restarted, or -1.
var _reset_at := -1
var _frames_without_an_arena := 0
## These are read in every frame, and another script's static variable is slow to reach.
var _new_endings := Episode.new_endings
var _faults := Faults.found


func _init(of_lifecycle: Lifecycle, period: int) -> void:
	lifecycle = of_lifecycle
	population = lifecycle.population
	_period = period


## Starts a reset.
func reset(command: Response) -> void:
	_open_tick(command)
	if command.everything:
		lifecycle.abandon_all()
		lifecycle.seed_world(command.world_seed)
		_announce_reset(command.options)
		lifecycle.reset_everything(_seed_in.bind(command.reset), command.options)
	else:
		var targets := _selected(command.reset)
		lifecycle.abandon(targets)
		population.sweep()
		lifecycle.reset(targets, command.options)
		is_overtime = true
	_frames_left = lifecycle.settling_frames
	_carry_on()


## Starts a step. `actions` has, for each behavior, an action or null for each slot.
func step(command: Response, actions: Array) -> void:
	_open_tick(command)
	if command.reset.agents or command.reset.arenas:
		_targets = _selected(command.reset)
		_reset_at = mini(_period, lifecycle.settling_frames)
		lifecycle.abandon(_targets)
	elif command.restart and lifecycle.settling_frames:
		_reset_at = mini(_period, lifecycle.settling_frames)
	if command.truncate.agents or command.truncate.arenas:
		_has_truncations = true
		for episode in _selected(command.truncate):
			episode.truncate()
	_act(actions)
	if population.newcomers or _new_endings:
		_follow_the_game()
	_frames_left = _period
	_carry_on()


## Call this when a physics frame has passed. Returns whether the tick just needs an ordinary one more.
func pass_frame() -> bool:
	if not is_busy:
		return false
	population.is_time_passing = false
	if not is_overtime:
		frames += frame_length
		population.judge()
	if lifecycle.settling:
		lifecycle.settle()
	if population.newcomers or _new_endings:
		_follow_the_game()
	_frames_left -= 1
	if _frames_left <= 0 or (_frames_left == _reset_at and (_targets or lifecycle.ended)):
		_carry_on()
	else:
		population.is_time_passing = not is_overtime
	return is_busy and not (is_overtime or _faults)


## Whether the frame that is about to be passed is the last that the tick has asked for so far.
func is_last_frame() -> bool:
	return _frames_left == 1


## Call this when the tick needs no more frames. It gives a row to each arena that runs and each agent that decides.
func report_running() -> void:
	# A reset of some has rows for no others.
	var only_fresh := _command.kind == Response.Kind.RESET and not _command.everything
	for episode in population.arenas:
		if episode.is_live and (episode.is_fresh or not only_fresh):
			population.journal.arena_row(episode, false)
	for behavior in population.behaviors:
		var asking: Array[Episode] = []
		var has_deciding := behavior.has_deciding
		for episode in behavior.present:
			if (not only_fresh or episode.is_fresh) and episode.ask(has_deciding):
				asking.append(episode)
		if asking:
			population.journal.agent_rows(behavior, asking, false)
	lifecycle.finish_tick()


## Drops the tick and every episode. A reset of everything must come next.
func stop() -> void:
	is_busy = false
	is_overtime = false
	population.is_time_passing = false
	lifecycle.abandon_all()


func _open_tick(command: Response) -> void:
	_command = command
	frames = 0.0
	_targets.clear()
	_reset_at = -1
	_frames_without_an_arena = 0
	is_overtime = false
	lifecycle.ended.clear()


## It has a name of its own so that script_errors.gd can tell an error in a handler of this signal.
func _announce_reset(options: Dictionary) -> void:
	resetting.emit(options)


func _seed_in(episode: Episode, selection: Response.Selection) -> int:
	var seeds: Dictionary = selection.agents.get(episode.behavior.index, {}) if episode.behavior else selection.arenas
	return seeds.get(episode.slot, Episode.NO_SEED)


## The episodes that a selection names, each with its `next_seed` set.
func _selected(selection: Response.Selection) -> Array[Episode]:
	var episodes: Array[Episode] = []
	for id: int in selection.arenas:
		episodes.append(population.census.arenas[id])
	for index in selection.agents:
		for slot: int in selection.agents[index]:
			if population.census.behaviors[index].slots[slot] != null:
				episodes.append(population.census.behaviors[index].slots[slot])
	if selection == _command.reset:
		for episode in episodes:
			episode.next_seed = _seed_in(episode, selection)
	return episodes


## Every request is closed before any action is taken, since taking one may free or spawn agents.
func _act(actions: Array) -> void:
	for arena in population.arenas:
		arena.count_arena_step()
	var acting := []
	for behavior in population.behaviors:
		var by_slot: Array = actions[behavior.index]
		for episode in behavior.present:
			if episode.answer(by_slot):
				acting.append(episode)
	var reports_actions := _command.demonstration
	for episode: Episode in acting:
		if episode.counts:
			# A copy, since a demonstration reports the action and the game may scale its own in place.
			episode.node._act([episode.action].duplicate(true)[0] if reports_actions else episode.action)


func _follow_the_game() -> void:
	lifecycle.admit()
	# The answer to a reset has rows only for what it reset, so any other ending waits for the next step.
	if _new_endings and (_command.kind == Response.Kind.STEP or _command.everything):
		lifecycle.end_episodes()


func _carry_on() -> void:
	if _frames_left == _reset_at:
		_reset_in_time()
	if _frames_left <= 0:
		_reset_at = -1
		_frames_left = _frames_of_overtime()
		is_overtime = _frames_left > 0
	is_busy = _frames_left > 0
	population.is_time_passing = is_busy and not is_overtime
	if not is_busy:
		population.sweep()


func _reset_in_time() -> void:
	if _targets:
		population.sweep()
		lifecycle.reset(_targets, {})
	if lifecycle.ended and _command.restart and _frames_left > 0:
		_restart_ended()


func _restart_ended() -> void:
	var ended := lifecycle.ended.duplicate()
	lifecycle.ended.clear()
	population.sweep()
	lifecycle.reset(ended, {})


## Ends and restarts what is due when the frames run out, and returns how many more that takes.
func _frames_of_overtime() -> int:
	var is_end_of_step := not is_overtime and _command.kind == Response.Kind.STEP
	if is_end_of_step and _has_truncations:
		_end_truncated()
	if lifecycle.ended and _command.restart:
		_restart_ended()
	if lifecycle.awaited_arenas:
		return _await_arenas()
	var longest := 0
	for episode in lifecycle.settling:
		# Agents that keep joining must not keep the tick open: one that joins in overtime decides in the next.
		if episode.is_fresh or is_end_of_step:
			longest = maxi(longest, episode.settling)
	return longest


func _await_arenas() -> int:
	_frames_without_an_arena += 1
	if _frames_without_an_arena > _MOST_FRAMES_FOR_AN_ARENA:
		var id: int = lifecycle.awaited_arenas.keys()[0].slot
		Faults.report("arena %d left the scene, and no arena that stays has taken its place" % id)
	return 1


func _end_truncated() -> void:
	for episode in population.everyone:
		# Otherwise a truncated agent's last action runs until it would next decide.
		if episode.is_truncating and (episode.is_cut_short or episode.node._deciding()):
			episode.ending = Agent.Completion.TRUNCATED
	lifecycle.end_episodes()
	_has_truncations = population.everyone.any(func(episode: Episode) -> bool: return episode.is_truncating)

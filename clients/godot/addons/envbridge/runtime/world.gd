extends RefCounted
## Carries out resets and steps on the scene, one physics frame at a time, with no I/O.
##
## A step lasts for the decision period. What it resets is reset early enough to settle by then.
## What ends in it and is restarted, or joins late, settles in overtime, while the others hold
## their actions. There is only one overtime: with many agents, a second would need a third.

signal resetting(options: Dictionary)

const Agent := preload("../env_agent.gd")
const Arena := preload("../env_arena.gd")
const Census := preload("census.gd")
const Crowd := preload("crowd.gd")
const Episodic := preload("episodic.gd")
const Faults := preload("../wire/faults.gd")
const Population := preload("population.gd")
const Response := preload("../wire/response.gd")

var census: Census
var population: Population
## Whether a tick is under way and needs more frames.
var is_busy := false
## How many have passed in this tick.
var frames := 0

var _period: int
var _settling_frames: int
var _command: Response
var _last_frame := 0
var _reset_frame := -1
var _is_overtime := false
var _ended := Response.Selection.new()


func _init(of_census: Census, period: int, settling_frames: int) -> void:
	census = of_census
	population = Population.new(census, settling_frames)
	_period = period
	_settling_frames = settling_frames


## Starts a reset.
func reset(command: Response) -> void:
	if not _open_tick(command):
		return
	if command.everything:
		population.abandon_all()
		population.seed_world(command.world_seed)
		resetting.emit(command.options)
		population.reset_everything(command.reset, command.options)
		_last_frame = _settling_frames
	else:
		_abandon(command.reset)
		population.reset(command.reset, command.options)
	_is_overtime = true
	_carry_on()


## Starts a step. `choose` takes a crowd and an agent that asked, and returns its action or null.
func step(command: Response, choose: Callable) -> void:
	if not _open_tick(command):
		return
	_abandon(command.reset)
	_each_selected(command.truncate, func(node: Episodic) -> void: node.episode.truncate())
	_act(choose)
	_report_endings()
	population.admit()
	_last_frame = _period
	if not command.reset.is_empty():
		_last_frame = maxi(_period, _settling_frames)
		_reset_frame = _last_frame - _settling_frames
	_carry_on()


## Call this when a physics frame has passed, while the world is busy.
func pass_frame() -> void:
	population.is_time_passing = false
	frames += 1
	if _has_arenas():
		_judge()
		population.admit()
		_report_endings()
		_carry_on()


## Drops the tick and every episode. A reset of everything must come next.
func stop() -> void:
	is_busy = false
	population.is_time_passing = false
	population.abandon_all()


func _open_tick(command: Response) -> bool:
	_command = command
	frames = 0
	_last_frame = 0
	_reset_frame = -1
	_is_overtime = false
	_ended = Response.Selection.new()
	return _has_arenas()


func _has_arenas() -> bool:
	for index in census.arenas.size():
		if not (is_instance_valid(census.arenas[index]) and census.arenas[index].is_inside_tree()):
			Faults.report("arena %d left the scene; arenas must stay" % index)
			return false
	return true


func _each_selected(selection: Response.Selection, action: Callable) -> void:
	for id: int in selection.arenas:
		action.call(census.arenas[id])
	for index in selection.agents:
		for slot: int in selection.agents[index]:
			if census.crowds[index].slots[slot] != null:
				action.call(census.crowds[index].slots[slot])


func _abandon(targets: Response.Selection) -> void:
	_each_selected(targets, func(node: Episodic) -> void: node.episode.stop())
	for id: int in targets.arenas:
		population.abandon_arena(id)


## Every action is chosen before any is taken, since taking one may change what the others see.
func _act(choose: Callable) -> void:
	for arena in census.arenas:
		arena.episode.steps += int(census.takes_step(arena))
		arena.episode.had_member = arena.episode.had_member or not census.live_members(arena).is_empty()
	var acting := []
	for crowd in census.crowds:
		for agent in crowd.present():
			if agent.episode.is_asking:
				agent.episode.action = choose.call(crowd, agent)
				agent.episode.steps += 1
				agent.episode.is_asking = agent.episode.action == null
				agent.episode.is_cut_short = agent.episode.is_cut_short and agent.episode.is_asking
				acting.append(agent)
	for agent: Variant in acting:
		if is_instance_valid(agent) and agent.episode.is_judged() and agent.episode.action != null:
			# A copy, since a demonstration reports the action and the game may scale its own in place.
			agent._act([agent.episode.action].duplicate(true)[0])


func _judge() -> void:
	for arena in census.arenas:
		if arena.episode.pass_frame():
			arena.end_episode(arena._completion())
	for crowd in census.crowds:
		for agent in crowd.slots:
			if agent != null and agent.episode.pass_frame():
				agent.judge()


func _carry_on() -> void:
	if frames == _reset_frame:
		population.reset(_command.reset, {})
	if frames == _last_frame and not _is_overtime:
		_report_truncations()
		if _command.restart and not _ended.is_empty():
			population.reset(_ended, {})
		_is_overtime = true
		for node: Episodic in _everyone():
			_last_frame = maxi(_last_frame, frames + node.episode.settling)
	is_busy = frames < _last_frame
	population.is_time_passing = is_busy
	if not is_busy:
		_report_running()


func _report_truncations() -> void:
	for node: Episodic in _everyone():
		var episode := node.episode
		# Otherwise a truncated agent's last action runs until it would next decide.
		if episode.is_truncating and (episode.is_cut_short or node._deciding()):
			episode.ending = Agent.Completion.TRUNCATED
	_report_endings()


func _report_endings() -> void:
	var is_too_late := _is_overtime and _command.restart
	for arena in census.arenas:
		if arena.episode.is_live and arena.episode.ending:
			_end_arena(arena, is_too_late)
	for crowd in census.crowds:
		var ending: Array[Agent] = []
		for agent in crowd.slots:
			if agent != null and agent.episode.ending and agent.episode.is_live:
				var waits := is_too_late and (agent.slot >= crowd.seated or agent.episode.is_ending_late)
				agent.episode.is_ending_late = waits
				if not waits:
					ending.append(agent)
		if ending:
			_end_agents(crowd, ending)


func _end_arena(arena: Arena, is_too_late: bool) -> void:
	arena.episode.is_ending_late = is_too_late
	for crowd in census.crowds:
		for agent in crowd.members(arena.slot):
			agent.episode.is_ending_late = is_too_late and agent.episode.is_live
			if agent.episode.ending != Agent.Completion.TERMINATED:
				agent.episode.ending = arena.episode.ending
	if not is_too_late:
		population.journal.arena_rows([arena], true)
		_ended.arenas[arena.slot] = Response.NO_SEED
		arena.episode.stop()
		arena.episode_ended.emit(arena.episode.ending)


func _end_agents(crowd: Crowd, agents: Array[Agent]) -> void:
	population.journal.agent_rows(crowd, agents, true)
	for agent in agents:
		agent.episode.stop()
		if agent.slot >= crowd.seated:
			_ended.agents.get_or_add(crowd.index, {})[agent.slot] = Response.NO_SEED
	for agent: Variant in agents:
		if is_instance_valid(agent):
			agent.episode_ended.emit(agent.episode.ending)


func _report_running() -> void:
	population.sweep()
	# A reset of some has rows for no others.
	var only_fresh := _command.kind == Response.Kind.RESET and not _command.everything
	for are_fresh: bool in [true] if only_fresh else [false, true]:
		_report_arenas(are_fresh)
	for crowd in census.crowds:
		_report_agents(crowd, only_fresh)
	for node: Episodic in _everyone():
		node.episode.is_fresh = false


func _report_arenas(are_fresh: bool) -> void:
	var arenas: Array[Arena] = census.arenas.filter(
		func(arena: Arena) -> bool: return arena.episode.is_live and arena.episode.is_fresh == are_fresh
	)
	if arenas:
		population.journal.arena_rows(arenas, false)
	for arena in arenas:
		for team in census.teams:
			arena.owed_to_teams[team] = 0.0


func _report_agents(crowd: Crowd, only_fresh: bool) -> void:
	var asking: Array[Agent] = []
	for agent in crowd.present():
		var episode := agent.episode
		if episode.is_fresh or not only_fresh:
			episode.is_asking = (
				episode.is_live and not (episode.settling or episode.is_truncating) and agent._deciding()
			)
			if episode.is_asking:
				asking.append(agent)
	if asking:
		population.journal.agent_rows(crowd, asking, false)
	for agent in asking:
		if not agent.episode.is_ending_late:
			agent.episode.owed = 0.0


func _everyone() -> Array:
	var nodes := []
	nodes.append_array(census.arenas)
	for crowd in census.crowds:
		nodes.append_array(crowd.present())
	return nodes

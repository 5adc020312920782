extends RefCounted
## Keeps the slots in step with the scene tree, and begins episodes.

const Agent := preload("../env_agent.gd")
const Arena := preload("../env_arena.gd")
const Census := preload("census.gd")
const Crowd := preload("crowd.gd")
const Episode := preload("episode.gd")
const Episodic := preload("episodic.gd")
const Faults := preload("../wire/faults.gd")
const Journal := preload("journal.gd")
const Response := preload("../wire/response.gd")

var journal := Journal.new()
## True while the engine runs a frame that the world is going to judge.
var is_time_passing := false

var _census: Census
var _settling_frames: int
## Seeds the agents that join outside arenas.
var _rng := RandomNumberGenerator.new()
## They wait until their bodies are ready too. Some may have been freed since.
var _newcomers: Array = []
var _crowd_of: Dictionary[Agent, Crowd] = {}


func _init(census: Census, settling_frames: int) -> void:
	_census = census
	_settling_frames = settling_frames
	for agent in census.founders:
		agent.slot = -1
		_newcomers.append(agent)


func on_node_added(node: Node) -> void:
	if node is Agent:
		_newcomers.append(node)
	elif node is Arena:
		Faults.report("%s came after the start; every arena must be in the scene by then" % node.get_path())


## Seats the agents that have entered the tree, and begins their episodes unless their arena's reset is about to.
func admit(resetting_arena := -1) -> void:
	while _newcomers:
		for agent in _seat_newcomers():
			var arena := _census.arena_of(agent)
			if arena < 0 or (arena != resetting_arena and _census.arenas[arena].episode.is_live):
				_begin(agent, Response.NO_SEED, {}, false)


## Lets go of the agents that queue_free has doomed, so that they are not asked and their slots are free.
func sweep() -> void:
	for agent: Agent in _crowd_of.keys():
		if is_instance_valid(agent) and _is_doomed(agent):
			_remove(agent)


## Stops every episode with no ending.
func abandon_all() -> void:
	for node: Variant in _crowd_of.keys() + _census.arenas:
		if is_instance_valid(node):
			node.episode.stop()


func abandon_arena(id: int) -> void:
	_census.arenas[id].episode.stop()
	for crowd in _census.crowds:
		for agent in crowd.members(id):
			agent.episode.stop()


func seed_world(with_seed: int) -> void:
	if with_seed != Response.NO_SEED:
		_rng.seed = _scramble(with_seed, "world")
		seed(_rng.randi())


func reset_everything(seeds: Response.Selection, options: Dictionary) -> void:
	for arena in _census.arenas:
		_begin_arena(arena, seeds.arenas.get(arena.slot, Response.NO_SEED), options)
	sweep()
	_seat_newcomers()
	journal.clear()
	for crowd in _census.crowds:
		journal.agents_added(crowd, crowd.present().map(func(agent: Agent) -> int: return agent.slot))
	for arena in _census.arenas:
		_begin_members(arena, seeds.arenas.get(arena.slot, Response.NO_SEED), options)
	for crowd in _census.crowds:
		for slot in range(crowd.seated, crowd.slots.size()):
			if crowd.slots[slot] != null:
				_begin(crowd.slots[slot], seeds.agents.get(crowd.index, {}).get(slot, Response.NO_SEED), options)
	admit()


## Resets arenas and agents on their own, whose episodes have stopped.
func reset(targets: Response.Selection, options: Dictionary) -> void:
	admit()
	sweep()
	for id: int in targets.arenas:
		_begin_arena(_census.arenas[id], targets.arenas[id], options)
		sweep()
		admit(id)
		journal.arena_reset(id)
		_begin_members(_census.arenas[id], targets.arenas[id], options)
		admit()
	for index in targets.agents:
		var crowd := _census.crowds[index]
		for slot: int in targets.agents[index]:
			# One that has just taken the slot is already in its first episode.
			if crowd.slots[slot] != null and not crowd.slots[slot].episode.is_live:
				journal.agents_reset(crowd, [slot])
				_begin(crowd.slots[slot], targets.agents[index][slot], options)
	admit()


func _begin_arena(arena: Arena, with_seed: int, options: Dictionary) -> void:
	for team in _census.teams:
		arena.owed_to_teams[team] = 0.0
	_begin(arena, with_seed, options)


## Seat j of a behavior gets the arena's seed + j.
func _begin_members(arena: Arena, arena_seed: int, options: Dictionary) -> void:
	for crowd in _census.crowds:
		for seat in crowd.seats.size():
			var agent := crowd.slots[arena.slot * crowd.seats.size() + seat]
			if agent != null:
				_begin(agent, arena_seed if arena_seed == Response.NO_SEED else arena_seed + seat, options)


func _begin(node: Episodic, with_seed: int, options: Dictionary, is_fresh := true) -> void:
	if with_seed != Response.NO_SEED:
		node.rng.seed = _scramble(with_seed, node.behavior if node is Agent else "")
	node.episode = Episode.new()
	node.episode.is_live = true
	node.episode.is_fresh = is_fresh
	node.episode.settling = _settling_frames
	node.reset_options = options
	node._reset()


func _seat_newcomers() -> Array[Agent]:
	var seated: Array[Agent] = []
	if _newcomers:
		sweep()
	while _newcomers:
		var agent: Variant = _newcomers.pop_front()
		if is_instance_valid(agent) and agent.slot < 0 and agent.is_inside_tree() and not _is_doomed(agent):
			if _seat(agent):
				seated.append(agent)
	return seated


func _seat(agent: Agent) -> bool:
	var crowd := _census.crowd_named(agent.behavior)
	if crowd == null:
		Faults.report("%s has a new behavior; list its scene in the bridge's spawned_scenes" % agent.get_path())
	if crowd == null or not crowd.fits(agent):
		return false
	var arena := _census.arena_of(agent)
	agent.slot = crowd.free_slot(arena, agent.team)
	if agent.slot < 0:
		var fix := "raise its capacity" if arena < 0 else 'give the team "%s" more seats in the roster' % agent.team
		Faults.report('the behavior "%s" has no free slot for %s; %s' % [crowd.name, agent.get_path(), fix])
		return false
	crowd.slots[agent.slot] = agent
	_crowd_of[agent] = crowd
	agent.rng.seed = (_rng if arena < 0 else _census.arenas[arena].rng).randi()
	agent.tree_exiting.connect(_on_leaving.bind(agent))
	journal.agents_added(crowd, [agent.slot])
	return true


## One that is freed in the middle of a frame still has that frame's reward and completion.
func _on_leaving(agent: Agent) -> void:
	if is_time_passing and agent.episode.is_judged():
		agent.judge()
	_remove(agent)


func _remove(agent: Agent) -> void:
	var crowd := _crowd_of[agent]
	var episode := agent.episode
	var was_live := episode.is_live
	journal.agent_removed(crowd, agent.slot, episode.owed if was_live else 0.0, episode.ending if was_live else 0)
	agent.tree_exiting.disconnect(_on_leaving)
	crowd.slots[agent.slot] = null
	_crowd_of.erase(agent)
	agent.slot = -1
	episode.stop()
	if was_live:
		agent.episode_ended.emit(episode.ending if episode.ending else Agent.Completion.TRUNCATED)


static func _is_doomed(node: Node) -> bool:
	while node != null and not node.is_queued_for_deletion():
		node = node.get_parent()
	return node != null


## Godot's generator starts alike from seeds that are alike, and a trainer's seeds count up.
static func _scramble(with_seed: int, salt: String) -> int:
	return ("%d %s" % [with_seed, salt]).sha256_buffer().decode_s64(0)

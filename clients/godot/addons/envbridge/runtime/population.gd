extends RefCounted
## Keeps the slots in step with the scene tree: who has joined, who has left, and who is in which arena.
##
## A trainer knows only what Hello declared, so for it a newcomer with no place is a fault. With no trainer, it plays.

## An arena that was live is leaving the scene, and can still be asked for its last row.
signal arena_leaving(episode: Episode)

const Agent := preload("../env_agent.gd")
const Arena := preload("../env_arena.gd")
const Behavior := preload("behavior.gd")
const Census := preload("census.gd")
const Episode := preload("episode.gd")
const Faults := preload("../wire/faults.gd")
const Journal := preload("journal.gd")
const ScriptErrors := preload("script_errors.gd")

var census: Census
var journal := Journal.new()
## Whether there is a trainer.
var needs_slots := false
## True while the engine runs a frame that is going to be judged.
var is_time_passing := false
## Those of the census, and with no trainer any others. Like `arenas`, it is replaced and never changed.
var behaviors: Array[Behavior]
var arenas: Array[Episode]
## Every arena's episode, and then every agent's. It too is replaced and never changed.
var everyone: Array[Episode]
## The nodes that have entered the tree, and wait until their bodies are ready too. Some may have been freed since.
var newcomers: Array = []
## Seeds the agents that join outside arenas.
var rng := RandomNumberGenerator.new()

var _arena_by_parent: Dictionary[Node, Arena] = {}
var _leaving: Dictionary[Episode, Callable] = {}
## Every seated node and its ancestors, each once. It is emptied when one joins or leaves.
var _lineage: Array[Node] = []


func _init(of_census: Census, root: Node) -> void:
	census = of_census
	behaviors = census.behaviors.duplicate()
	arenas = census.arenas.duplicate()
	_on_places_changed()
	newcomers = Census.find(root, Arena) + Census.find(root, Agent)


func on_node_added(node: Node) -> void:
	if node is Agent or node is Arena:
		newcomers.append(node)


## Gives the newcomers their places, and returns their episodes: the arenas' first, as agents look for theirs.
func seat_newcomers() -> Array[Episode]:
	var seated: Array[Episode] = []
	if newcomers:
		sweep()
	var nodes := newcomers.filter(_can_join)
	newcomers = []
	for node: Node in nodes:
		if node is Arena and _can_join(node) and _seat_arena(node):
			seated.append(node.episode)
	for node: Node in nodes:
		if node is Agent and _can_join(node) and _seat_agent(node):
			seated.append(node.episode)
	return seated


## Asks for the rewards and the completions of the physics frame that just ran.
func judge(episodes := everyone) -> void:
	# This runs for every agent in every frame, so it makes no call but the game's own.
	for episode in episodes:
		if episode.counts:
			var node: Variant = episode.node
			var reward: Variant = node._reward() if episode.behavior else 0.0
			if reward is not float:
				reward = _as_reward(reward, node)
			episode.owed += reward
			var completion: Variant = node._completion()
			if completion or not episode.counts:
				_conclude(episode, reward, completion)


## Lets go of the nodes that queue_free has doomed, so that they are not asked and their slots are free.
func sweep() -> void:
	if _lineage.is_empty():
		_trace_lineage()
	for node in _lineage:
		if node.is_queued_for_deletion():
			_remove_doomed()
			return


## Lets go of every node, with no endings.
func close() -> void:
	for episode in everyone:
		episode.stop()
		if episode.node != null:
			_remove(episode)


## An override with no return type may return anything.
static func _as_reward(value: Variant, agent: Node) -> float:
	if value is int or value is bool:
		return float(value)
	Faults.report("%s: its _reward() must return a number, but returned %s" % [Behavior.label(agent), value])
	return 0.0


## For an episode that ended in this frame, or whose node left the tree while it was judged.
func _conclude(episode: Episode, reward: float, completion: Variant) -> void:
	if episode.counts:
		episode.node.end_episode(completion)
	else:
		journal.amend_removal(episode, reward, completion if completion else Agent.Completion.RUNNING)


func _on_places_changed() -> void:
	_lineage.clear()
	everyone = arenas.duplicate()
	for behavior in behaviors:
		everyone.append_array(behavior.present)


func _trace_lineage() -> void:
	var found: Dictionary[Node, bool] = {}
	for episode in _leaving:
		var node := episode.node
		while node != null and not found.has(node):
			found[node] = true
			node = node.get_parent()
	_lineage.assign(found.keys())


func _remove_doomed() -> void:
	for episode in everyone:
		if episode.node != null and _is_doomed(episode.node):
			_remove(episode)


func _can_join(node: Variant) -> bool:
	return is_instance_valid(node) and node.is_inside_tree() and node.episode.node == null and not _is_doomed(node)


func _seat_arena(arena: Arena) -> bool:
	var vacant := arenas.find_custom(func(one: Episode) -> bool: return one.node == null)
	if _arena_by_parent.has(arena.get_parent()):
		Faults.report("%s shares its parent with another arena; give each its own" % arena.get_path())
		return false
	if vacant < 0 and needs_slots:
		Faults.report("%s is one arena too many; free an old one before it enters" % arena.get_path())
		return false
	if vacant < 0:
		arenas = arenas.duplicate()
		arenas.append(Episode.new())
	arena.episode = arenas[vacant]
	_arena_by_parent[arena.get_parent()] = arena
	for team in census.teams:
		arena.owed_to_teams[team] = 0.0
	for seats: Arena.Seats in arena.roster.filter(is_instance_valid):
		arena.owed_to_teams[seats.team] = 0.0
	_follow(arena)
	return true


func _seat_agent(agent: Agent) -> bool:
	var behavior := _behavior_for(agent)
	if behavior == null:
		return false
	var arena := Census.arena_around(agent, _arena_by_parent)
	var episode := agent.episode
	var has_place := arena == null or arena.slot >= 0
	episode.slot = (behavior.free_slot(-1 if arena == null else arena.slot, agent.team) if has_place else -1)
	if episode.slot < 0 and needs_slots:
		var fix := 'give the team "%s" more seats in the roster' % agent.team if arena else "raise its capacity"
		Faults.report('the behavior "%s" has no free slot for %s; %s' % [behavior.name, agent.get_path(), fix])
		return false
	episode.behavior = behavior
	behavior.add(episode)
	if arena != null:
		episode.arena = arena.episode
		arena.episode.members = arena.episode.members.duplicate()
		arena.episode.members.append(episode)
		arena.owed_to_teams.get_or_add(agent.team, 0.0)
	agent.rng.seed = (rng if arena == null else arena.rng).randi()
	agent.sensors.map(ScriptErrors.watch)
	_follow(agent)
	journal.agents_added(behavior, [episode])
	return true


## Null after a fault.
func _behavior_for(agent: Agent) -> Behavior:
	if needs_slots:
		var declared := census.behavior_named(agent.behavior)
		if declared == null:
			Faults.report("%s has a new behavior; list its scene in the bridge's spawned_scenes" % agent.get_path())
		return declared if declared != null and declared.fits(agent) else null
	for behavior in behaviors:
		if behavior.name == agent.behavior and behavior.has_form_of(agent):
			return behavior
	var own := Behavior.new(agent, -1)
	if not own.is_valid:
		return null
	behaviors = behaviors.duplicate()
	behaviors.append(own)
	return own


func _follow(node: Node) -> void:
	var episode: Episode = node.get("episode")
	episode.node = node
	_on_places_changed()
	ScriptErrors.watch(node)
	_leaving[episode] = _on_leaving.bind(episode)
	node.tree_exiting.connect(_leaving[episode])


## One that is freed in the middle of a frame still has that frame's reward and completion.
func _on_leaving(episode: Episode) -> void:
	if is_time_passing:
		judge([episode])
	_remove(episode)


func _remove(episode: Episode) -> void:
	if not _leaving.has(episode):
		return
	episode.node.tree_exiting.disconnect(_leaving[episode])
	_leaving.erase(episode)
	if episode.behavior == null:
		_remove_arena(episode)
	else:
		_remove_agent(episode)


func _remove_agent(episode: Episode) -> void:
	var agent: Agent = episode.node
	var was_live := episode.is_live
	journal.agent_removed(episode)
	episode.behavior.remove(episode)
	_on_places_changed()
	if episode.arena != null:
		episode.arena.members = episode.arena.members.filter(func(one: Episode) -> bool: return one != episode)
	episode.node = null
	episode.behavior = null
	episode.arena = null
	episode.slot = -1
	episode.stop()
	if was_live:
		agent.episode_ended.emit(episode.ending if episode.ending else Agent.Completion.TRUNCATED)


func _remove_arena(episode: Episode) -> void:
	var arena: Arena = episode.node
	if episode.is_live:
		arena_leaving.emit(episode)
	# Any that stay in the tree join again, in whichever arena is around them then.
	for member in episode.members:
		newcomers.append(member.node)
		_remove(member)
	_arena_by_parent.erase(_arena_by_parent.find_key(arena))
	arena.episode = Episode.new()
	episode.node = null
	if episode.slot < 0:
		arenas = arenas.filter(func(one: Episode) -> bool: return one != episode)
	_on_places_changed()


static func _is_doomed(node: Node) -> bool:
	while node != null and not node.is_queued_for_deletion():
		node = node.get_parent()
	return node != null

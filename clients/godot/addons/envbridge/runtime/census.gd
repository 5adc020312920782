extends RefCounted
## Reads from the scene, once, all that Hello declares: behaviors, their slots, arenas and their roster.

const Agent := preload("../env_agent.gd")
const Arena := preload("../env_arena.gd")
const Crowd := preload("crowd.gd")
const Faults := preload("../wire/faults.gd")
const Space := preload("../env_space.gd")

var crowds: Array[Crowd] = []
var arenas: Array[Arena] = []
## A [behavior, team] for each seat.
var roster: Array[Array] = []
var teams := PackedStringArray()
var state_space: Space
var has_cameras := false
## The agents that were in the scene.
var founders: Array[Agent] = []

var _arena_by_parent: Dictionary[Node, Arena] = {}
var _lone_capacities: Dictionary[String, int] = {}


func _init(root: Node, spawned_scenes: Array[PackedScene]) -> void:
	founders.assign(_find(root, Agent))
	arenas.assign(_find(root, Arena))
	for agent in founders:
		_declare(agent)
	for scene: PackedScene in spawned_scenes.filter(is_instance_valid):
		var model := scene.instantiate()
		_find(model, Agent).map(_declare)
		model.free()
	if crowds.is_empty():
		Faults.report("the scene has no EnvAgent; add one, or list those to come in the bridge's spawned_scenes")
	_survey_arenas()
	_lay_out_slots()


func crowd_named(behavior: String) -> Crowd:
	var index := crowds.find_custom(func(crowd: Crowd) -> bool: return crowd.name == behavior)
	return null if index < 0 else crowds[index]


## The id of the arena that holds this agent, or -1.
func arena_of(agent: Agent) -> int:
	var ancestor := agent.get_parent()
	while ancestor != null and not _arena_by_parent.has(ancestor):
		ancestor = ancestor.get_parent()
	return -1 if ancestor == null else _arena_by_parent[ancestor].slot


func live_members(arena: Arena) -> Array[Agent]:
	var members: Array[Agent] = []
	for crowd in crowds:
		members.append_array(crowd.members(arena.slot))
	return members.filter(func(agent: Agent) -> bool: return agent.episode.is_live)


## An arena takes a step when a member does. Once all have gone, every tick is one, or no limit would come.
func takes_step(arena: Arena) -> bool:
	var members := live_members(arena)
	if members.is_empty():
		return arena.episode.is_live and arena.episode.had_member
	return members.any(func(agent: Agent) -> bool: return agent.episode.is_asking)


func _find(root: Node, type: Script) -> Array:
	var nodes := [root] + root.find_children("*", "", true, false)
	return nodes.filter(func(node: Node) -> bool: return is_instance_of(node, type))


func _declare(agent: Agent) -> void:
	if crowd_named(agent.behavior) == null:
		crowds.append(Crowd.new(agent, crowds.size()))
	crowd_named(agent.behavior).fits(agent)
	_lone_capacities[agent.behavior] = maxi(_lone_capacities.get(agent.behavior, 0), agent.capacity)
	for sensor in agent.sensors:
		has_cameras = has_cameras or (sensor != null and sensor.has_method("aim"))


func _survey_arenas() -> void:
	for arena in arenas:
		if _arena_by_parent.has(arena.get_parent()):
			Faults.report("%s shares its parent with another arena; give each its own" % arena.get_path())
		arena.slot = _arena_by_parent.size()
		_arena_by_parent[arena.get_parent()] = arena
	if arenas.is_empty():
		return
	roster = _roster_of(arenas[0])
	state_space = arenas[0]._state_space()
	for arena in arenas:
		if _roster_of(arena) != roster or roster.is_empty():
			Faults.report("%s needs a roster, and the same one as every other arena" % arena.get_path())


func _roster_of(arena: Arena) -> Array[Array]:
	var seats: Array[Array] = []
	for some: Arena.Seats in arena.roster.filter(is_instance_valid):
		for _seat in some.count:
			seats.append([some.behavior, some.team])
	for agent in founders:
		if arena.roster.is_empty() and arena_of(agent) == arena.slot:
			seats.append([agent.behavior, agent.team])
	return seats


func _lay_out_slots() -> void:
	for seat in roster:
		if seat[1] not in teams:
			teams.append(seat[1])
		if crowd_named(seat[0]) == null:
			Faults.report('the roster\'s behavior "%s" is in neither the scene nor spawned_scenes' % seat[0])
		else:
			crowd_named(seat[0]).seats.append(seat[1])
	for crowd in crowds:
		var is_lone := func(agent: Agent) -> bool: return agent.behavior == crowd.name and arena_of(agent) < 0
		crowd.seated = crowd.seats.size() * arenas.size()
		crowd.slots.resize(crowd.seated + maxi(founders.filter(is_lone).size(), _lone_capacities[crowd.name]))
		if crowd.slots.is_empty():
			Faults.report('the behavior "%s" has no slots; set its agent\'s capacity' % crowd.name)

extends RefCounted
## Reads from the scene, once, all that Hello declares: behaviors, their slots, arenas and their roster.

const Agent := preload("../env_agent.gd")
const Arena := preload("../env_arena.gd")
const Behavior := preload("behavior.gd")
const Episode := preload("episode.gd")
const Faults := preload("../wire/faults.gd")
const Space := preload("../env_space.gd")

var behaviors: Array[Behavior] = []
## One for each arena's slot. Each outlasts its node.
var arenas: Array[Episode] = []
## A [behavior, team] for each seat.
var roster: Array[Array] = []
var teams := PackedStringArray()
var state_space: Space
var has_cameras := false

var _lone_capacities: Dictionary[String, int] = {}


func _init(root: Node, spawned_scenes: Array[PackedScene]) -> void:
	var agents := find(root, Agent)
	var arena_nodes := find(root, Arena)
	agents.map(_declare)
	for scene: PackedScene in spawned_scenes.filter(is_instance_valid):
		var model := scene.instantiate()
		find(model, Agent).map(_declare)
		model.free()
	_survey_arenas(arena_nodes, agents)
	_lay_out_slots(arena_nodes, agents)


static func find(root: Node, type: Script) -> Array:
	var nodes := [root] + root.find_children("*", "", true, false)
	return nodes.filter(func(node: Node) -> bool: return is_instance_of(node, type))


## The arena that is a child of the agent's nearest ancestor that has one, or null.
static func arena_around(agent: Node, arena_by_parent: Dictionary[Node, Arena]) -> Arena:
	var ancestor := agent.get_parent()
	while ancestor != null and not arena_by_parent.has(ancestor):
		ancestor = ancestor.get_parent()
	return arena_by_parent.get(ancestor) if ancestor != null else null


func behavior_named(name: String) -> Behavior:
	var index := behaviors.find_custom(func(behavior: Behavior) -> bool: return behavior.name == name)
	return null if index < 0 else behaviors[index]


func _declare(agent: Agent) -> void:
	if behavior_named(agent.behavior) == null:
		behaviors.append(Behavior.new(agent, behaviors.size()))
		if not agent.overrides("_act"):
			push_warning("envbridge: %s has no _act(action), so its actions do nothing" % Behavior.label(agent))
	behavior_named(agent.behavior).fits(agent)
	_lone_capacities[agent.behavior] = maxi(_lone_capacities.get(agent.behavior, 0), agent.capacity)
	for sensor in agent.sensors:
		has_cameras = has_cameras or (sensor != null and sensor.has_method("aim"))


func _survey_arenas(nodes: Array, agents: Array) -> void:
	if nodes.is_empty():
		return
	var by_parent: Dictionary[Node, Arena] = {}
	var seats: Dictionary[Arena, Array] = {}
	for arena: Arena in nodes:
		by_parent[arena.get_parent()] = arena
		seats[arena] = _declared_seats(arena)
		arenas.append(Episode.new())
		arenas[-1].slot = arenas.size() - 1
	for agent: Agent in agents:
		var home := arena_around(agent, by_parent)
		if home != null and home.roster.is_empty():
			seats[home].append([agent.behavior, agent.team])
	roster.assign(seats[nodes[0]])
	state_space = nodes[0]._state_space()
	for arena: Arena in nodes:
		if by_parent[arena.get_parent()] != arena:
			Faults.report("%s shares its parent with another arena; give each its own" % arena.get_path())
		if seats[arena] != seats[nodes[0]] or roster.is_empty():
			Faults.report("%s needs a roster, and the same one as every other arena" % arena.get_path())


func _declared_seats(arena: Arena) -> Array:
	var seats := []
	for some: Arena.Seats in arena.roster.filter(is_instance_valid):
		for _seat in some.count:
			seats.append([some.behavior, some.team])
	return seats


func _lay_out_slots(arena_nodes: Array, agents: Array) -> void:
	for seat in roster:
		if seat[1] not in teams:
			teams.append(seat[1])
		if behavior_named(seat[0]) == null:
			Faults.report('the roster\'s behavior "%s" is in neither the scene nor spawned_scenes' % seat[0])
		else:
			behavior_named(seat[0]).seats.append(seat[1])
	var by_parent: Dictionary[Node, Arena] = {}
	for arena: Arena in arena_nodes:
		by_parent[arena.get_parent()] = arena
	var lone := agents.filter(func(agent: Agent) -> bool: return arena_around(agent, by_parent) == null)
	for behavior in behaviors:
		var count := lone.filter(func(agent: Agent) -> bool: return agent.behavior == behavior.name).size()
		behavior.seated = behavior.seats.size() * arenas.size()
		behavior.slots.resize(behavior.seated + maxi(count, _lone_capacities[behavior.name]))
		if behavior.slots.is_empty():
			Faults.report('the behavior "%s" has no slots; set its agent\'s capacity' % behavior.name)

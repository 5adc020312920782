extends RefCounted
## Finds mistakes in how a scene's bridge, arenas, agents and sensors are set up.
##
## In the editor their scripts do not run, so this uses only exported settings and the names of methods.

const Agent := preload("../env_agent.gd")
const Arena := preload("../env_arena.gd")
const Bridge := preload("../env_bridge.gd")
const Census := preload("../runtime/census.gd")
const Format := preload("../policy/format.gd")
const Outlines := preload("outlines.gd")


## A sentence for each, which begins with the node's path from [param root].
static func under(root: Node) -> PackedStringArray:
	var agents := Census.find(root, Agent)
	var arenas := Census.find(root, Arena)
	var bridges := Census.find(root, Bridge)
	var by_node := {}
	for bridge: Node in bridges:
		by_node[bridge] = _of_bridge(bridge, bridges, agents)
	for arena: Node in arenas:
		by_node[arena] = _of_arena(arena, arenas)
	for agent: Node in agents:
		by_node[agent] = _of_spaces(agent) + _of_sensor_list(agent) + _of_behavior(agent, agents) + _of_policy(agent)
	for sensor: Node in root.find_children("*", "", true, false).filter(_is_sensor):
		by_node[sensor] = _of_sensor(sensor, agents)
	var sentences := PackedStringArray()
	for node: Node in by_node:
		for mistake: String in by_node[node]:
			sentences.append("%s %s." % [node.name if node == root else root.get_path_to(node), mistake])
	return sentences


static func _of_bridge(bridge: Node, bridges: Array, agents: Array) -> Array[String]:
	var found: Array[String] = []
	if bridge != bridges[0]:
		found.append("is a second EnvBridge, and a scene may have one")
	if bridge.spawned_scenes.has(null):
		found.append("has an empty entry in its spawned_scenes")
	if bridge.settling_frames == 0 and agents.any(_has_camera):
		found.append("needs settling_frames of at least 1, or cameras would show the last episode")
	return found


static func _of_arena(arena: Node, arenas: Array) -> Array[String]:
	var found: Array[String] = []
	if arenas.any(func(other: Node) -> bool: return other != arena and other.get_parent() == arena.get_parent()):
		found.append("shares its parent with another arena; give each its own")
	if arena.state_size and not _overrides(arena, "_state"):
		found.append("has a state_size but no _state()")
	var members := Census.find(arena.get_parent(), Agent)
	if arena.roster.is_empty() and members.is_empty():
		found.append("needs a roster, or agents under its parent")
	var seats := {}
	for some: Resource in arena.roster.filter(is_instance_valid):
		seats[[some.behavior, some.team]] = seats.get([some.behavior, some.team], 0) + some.count
	for member: Node in members if arena.roster else []:
		var seat := [member.behavior, member.team]
		seats[seat] = seats.get(seat, 0) - 1
		if seats[seat] == -1:
			found.append('has too few seats for the behavior "%s" in the team "%s"' % seat)
	return found


static func _of_spaces(agent: Node) -> Array[String]:
	var found: Array[String] = []
	var has_state: bool = agent.observation_size or _overrides(agent, "_observation_space")
	if has_state and not _overrides(agent, "_observe"):
		found.append("has no _observe(); extend its script")
	elif not has_state and _overrides(agent, "_observe"):
		found.append("has an _observe() that is never used; set its observation_size")
	elif not has_state and agent.sensors.is_empty():
		found.append("observes nothing; set its observation_size or its sensors")
	if not _overrides(agent, "_act"):
		found.append("has no _act(action), so its actions do nothing")
	if _overrides(agent, "_action_space"):
		return found
	var counts := _choice_counts(agent)
	if not (agent.continuous_actions or counts):
		found.append("has no actions; set its continuous_actions or discrete_actions")
	if counts.any(func(count: int) -> bool: return count < 1):
		found.append("has a part with no choices in its discrete_actions")
	if _overrides(agent, "_mask") and counts.is_empty():
		found.append("has a _mask() but no discrete_actions")
	return found


static func _of_sensor_list(agent: Node) -> Array[String]:
	var found: Array[String] = []
	var names := ["state"] if agent.observation_size else []
	for sensor: Variant in agent.sensors:
		if not (is_instance_valid(sensor) and _is_sensor(sensor)):
			found.append("has an entry in its sensors that is not a sensor")
		elif String(sensor.name) in names:
			found.append('observes two things named "%s"; rename a sensor' % sensor.name)
		else:
			names.append(String(sensor.name))
	return found


static func _of_behavior(agent: Node, agents: Array) -> Array[String]:
	var first: Node = agents[agents.find_custom(func(other: Node) -> bool: return other.behavior == agent.behavior)]
	if _form_of(agent) != _form_of(first):
		return ['has other observation or action settings than the first agent of the behavior "%s"' % agent.behavior]
	return []


static func _form_of(agent: Node) -> Array:
	return [agent.observation_size, agent.stacked_observations, agent.continuous_actions, _choice_counts(agent)]


## In the editor, a packed array that was never set is null.
static func _choice_counts(agent: Node) -> Array:
	return [] if agent.discrete_actions == null else Array(agent.discrete_actions)


## The weights themselves are too many to look through at every change.
static func _of_policy(agent: Node) -> Array[String]:
	var problem := "" if agent.policy == null else Format.check_header(agent.policy.data, agent.behavior)
	if problem:
		return ["cannot use its policy: " + problem]
	return []


static func _of_sensor(sensor: Node, agents: Array) -> Array[String]:
	var found: Array[String] = []
	if agents and not agents.any(func(agent: Node) -> bool: return sensor in agent.sensors):
		found.append("is in no agent's sensors, so nothing reads it")
	if Outlines.can_draw(sensor) and sensor.collision_mask == 0:
		found.append("has an empty collision_mask, so it sees nothing")
	if Outlines.can_draw(sensor) and "cells" in sensor and mini(sensor.cells.x, sensor.cells.y) < 1:
		found.append("needs at least one column and one row of cells")
	return found


static func _is_sensor(node: Node) -> bool:
	return node.has_method("space") and node.has_method("read")


static func _has_camera(agent: Node) -> bool:
	return agent.sensors.filter(is_instance_valid).any(func(sensor: Node) -> bool: return sensor.has_method("aim"))


static func _overrides(node: Node, method: String) -> bool:
	return Agent.script_overrides(node.get_script(), method)

extends RefCounted
## Drives the world when there is no trainer, by each agent's policy or else its controls.
##
## It takes the steps that a trainer would, so that a policy plays the game that it learnt.

const Agent := preload("../env_agent.gd")
const Crowd := preload("crowd.gd")
const Journal := preload("journal.gd")
const Policy := preload("policy.gd")
const Response := preload("../wire/response.gd")
const World := preload("world.gd")

## Plays in place of every agent's own policy, unless it is null.
var policy_override: JSON

var _world: World
var _max_episode_steps: int
var _has_reset := false
## By [file, behavior].
var _policies: Dictionary[Array, Policy] = {}


func _init(world: World, max_episode_steps: int) -> void:
	_world = world
	_max_episode_steps = max_episode_steps
	world.stop()
	world.population.journal = Journal.new()


## Call this in each physics frame.
func pass_frame() -> void:
	if _world.is_busy:
		_world.pass_frame()
	if not _has_reset:
		_has_reset = true
		var command := Response.new()
		command.everything = true
		_world.reset(command)
	if not _world.is_busy:
		_world.step(_next_step(), _choose)


func _next_step() -> Response:
	var command := Response.new()
	command.restart = true
	if _max_episode_steps == 0:
		return command
	for arena in _world.census.arenas:
		if arena.episode.steps + int(_world.census.takes_step(arena)) >= _max_episode_steps:
			command.truncate.arenas[arena.slot] = Response.NO_SEED
	for crowd in _world.census.crowds:
		for agent in crowd.present():
			if agent.slot >= crowd.seated and agent.episode.is_asking and agent.episode.steps + 1 >= _max_episode_steps:
				command.truncate.agents.get_or_add(crowd.index, {})[agent.slot] = Response.NO_SEED
	return command


func _choose(crowd: Crowd, agent: Agent) -> Variant:
	var file := agent.policy if policy_override == null else policy_override
	if file == null:
		return crowd.controls(agent)
	var key := [file, crowd.index]
	if not _policies.has(key):
		_policies[key] = Policy.new(file, crowd.observation_leaves, crowd.action_space)
	var observation := crowd.observe(agent)
	var mask := crowd.mask(agent)
	if observation.is_empty() or not _policies[key].is_usable or (crowd.mask_space != null and mask.is_empty()):
		return null
	return crowd.action_from([_policies[key].act(observation, mask)])

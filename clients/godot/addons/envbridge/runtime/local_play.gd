extends RefCounted
## Plays the game when there is no trainer, by each agent's policy or else its controls.
##
## Each arena, and each agent on its own, takes the steps that it would in training, so that a policy plays the game
## that it learnt. Their steps begin in different frames, which spreads the cost of the policies.

const Agent := preload("../env_agent.gd")
const Behavior := preload("behavior.gd")
const Episode := preload("episode.gd")
const Faults := preload("../wire/faults.gd")
const Lifecycle := preload("lifecycle.gd")
const Policy := preload("policy.gd")

## Plays in place of every agent's own policy, unless it is null.
var policy_override: JSON
var period := 1
var max_episode_steps := 0
var staggers := true

var _lifecycle: Lifecycle
## By [file, behavior].
var _policies: Dictionary[Array, Policy] = {}
## For each arena and lone agent, the frames until its next step.
var _frames_left: Dictionary[Episode, int] = {}
## The agents that a fault has stopped, by instance id.
var _stopped: Dictionary[int, bool] = {}
var _groups_seen := 0
var _has_new_fault := false


func _init(lifecycle: Lifecycle) -> void:
	_lifecycle = lifecycle


## Begins every episode.
func start() -> void:
	_lifecycle.reset_everything(func(_episode: Episode) -> int: return Episode.NO_SEED, {})
	_begin_steps()


## Call this in each physics frame after the first.
func pass_frame() -> void:
	_has_new_fault = false
	_lifecycle.population.is_time_passing = false
	_lifecycle.population.judge()
	_lifecycle.settle()
	_lifecycle.admit()
	if Episode.new_endings:
		_lifecycle.end_episodes()
	_begin_steps()


## Whether a fault in this frame has left no agent that can play. A scene between two levels has none either.
func is_stuck() -> bool:
	return _has_new_fault and not _lifecycle.population.everyone.any(_can_play)


func _begin_steps() -> void:
	var frames_left: Dictionary[Episode, int] = {}
	for group in _lifecycle.population.everyone:
		if group.node != null and group.arena == null:
			var left: int = _frames_left[group] - 1 if _frames_left.has(group) else _first_wait()
			frames_left[group] = left if left > 0 else _begin_step(group)
	_frames_left = frames_left
	_lifecycle.ended.clear()
	_lifecycle.finish_tick()
	_lifecycle.population.is_time_passing = true
	_show_fault()


func _first_wait() -> int:
	_groups_seen += 1
	return _lifecycle.settling_frames + ((_groups_seen - 1) % period if staggers else 0)


## For an arena or a lone agent whose step is over. Returns the frames until it is next due.
func _begin_step(group: Episode) -> int:
	if group.is_live and max_episode_steps and group.steps >= max_episode_steps and _would_decide(group):
		group.node.end_episode(Agent.Completion.TRUNCATED)
		_lifecycle.end_episodes()
	if not group.is_live:
		_lifecycle.population.sweep()
		_lifecycle.reset([group], {})
		_lifecycle.finish_tick()
	if group.settling:
		# Unless they are staggered, all stay in step.
		return group.settling if staggers else period
	var agents: Array[Episode] = group.members
	if group.behavior != null:
		agents = [group]
	for episode in agents:
		episode.is_asking = episode.counts and episode.node._deciding()
	if group.behavior == null:
		group.count_arena_step()
	_act(agents.filter(func(episode: Episode) -> bool: return episode.is_asking))
	return period


## A lone agent's last action runs until it would next decide.
func _would_decide(group: Episode) -> bool:
	return group.behavior == null or group.node._deciding()


## Every action is chosen before any is taken, since taking one may change what the others see.
func _act(episodes: Array[Episode]) -> void:
	for episode in episodes:
		episode.action = _choose(episode.node, episode.behavior)
		episode.steps += 1
		episode.is_asking = false
	for episode in episodes:
		if episode.counts and episode.action != null:
			episode.node._act(episode.action)


func _choose(agent: Agent, behavior: Behavior) -> Variant:
	if _stopped.has(agent.get_instance_id()):
		return null
	_show_fault()
	var file := agent.policy if policy_override == null else policy_override
	var action: Variant = behavior.controls(agent) if file == null else _ask_policy(file, agent, behavior)
	if Faults.any() or (file != null and action == null):
		_stopped[agent.get_instance_id()] = true
		return null
	return action


func _ask_policy(file: JSON, agent: Agent, behavior: Behavior) -> Variant:
	var key := [file, behavior]
	if not _policies.has(key):
		_policies[key] = Policy.new(file, behavior.observation_leaves, behavior.action_space, behavior.name)
	var policy := _policies[key]
	var observation := behavior.observe(agent)
	var mask := behavior.mask(agent)
	if Faults.any() or not policy.is_usable:
		return null
	if not agent.episode.memories.has(policy):
		agent.episode.memories[policy] = PackedFloat32Array()
	var rng := agent.rng if agent.sample_actions else null
	var action := policy.decide(observation, mask, agent.episode.memories[policy], rng)
	return behavior.action_from(action) if action else null


## A fault stops only the agent that it is about.
func _show_fault() -> void:
	if Faults.any():
		_has_new_fault = true
		push_error("envbridge: " + Faults.take())


func _can_play(episode: Episode) -> bool:
	return episode.behavior != null and not _stopped.has(episode.node.get_instance_id())

extends RefCounted
## The rules of an episode's life, with a trainer or without: it begins, settles, earns and ends.

const Agent := preload("../env_agent.gd")
const Episode := preload("episode.gd")
const Population := preload("population.gd")

var population: Population
var settling_frames: int
## The episodes that are settling. It is replaced and never changed.
var settling: Array[Episode] = []
## The arenas and lone agents that have ended since this was last cleared.
var ended: Array[Episode] = []
## The arenas that were reset while their scene was being loaded again, each with its seed and options.
var awaited_arenas: Dictionary[Episode, Array] = {}

## Those that began in this tick.
var _fresh: Array[Episode] = []
## The seed and options of each arena that began in this tick.
var _arena_resets: Dictionary[Episode, Array] = {}


func _init(of_population: Population, of_settling_frames: int) -> void:
	population = of_population
	settling_frames = of_settling_frames
	population.arena_leaving.connect(_on_arena_leaving)


## Counts a physics frame for those that are settling.
func settle() -> void:
	for episode in settling:
		episode.settling = maxi(episode.settling - 1, 0)
		episode.update_counts()
	settling = settling.filter(func(episode: Episode) -> bool: return episode.settling > 0)


## Lets what began in this tick count from now on.
func finish_tick() -> void:
	for episode in _fresh:
		episode.is_fresh = false
		episode.update_counts()
	_fresh.clear()
	_arena_resets.clear()


## Seats the nodes that have entered the tree, and begins their episodes unless their arena's reset is about to.
func admit(resetting_arena: Episode = null) -> void:
	while population.newcomers:
		var seated := population.seat_newcomers()
		for episode in seated:
			if episode.node == null or episode.is_live:
				continue
			if episode.behavior == null:
				_admit_arena(episode)
			elif episode.arena == null or (episode.arena != resetting_arena and episode.arena.is_live):
				_begin(episode, Episode.NO_SEED, {}, false)


## Gives a final row to each episode that the game has ended.
func end_episodes() -> void:
	Episode.new_endings.clear()
	for episode in population.arenas:
		if episode.ending and episode.is_live:
			_end_arena(episode)
			episode.node.episode_ended.emit(episode.ending)
	for behavior in population.behaviors:
		var ending: Array[Episode] = []
		for episode in behavior.present:
			if episode.ending and episode.is_live:
				ending.append(episode)
		if ending:
			_end_agents(ending)


## Stops these arenas and lone agents with no ending.
func abandon(episodes: Array[Episode]) -> void:
	for episode in episodes:
		episode.stop()
		for member in episode.members:
			member.stop()


## Stops every episode with no ending.
func abandon_all() -> void:
	abandon(population.everyone)
	awaited_arenas.clear()
	ended.clear()
	finish_tick()


func seed_world(with_seed: int) -> void:
	if with_seed != Episode.NO_SEED:
		population.rng.seed = _scramble(with_seed, "world")
		seed(population.rng.randi())


## `seed_of` takes the episode of an arena or a lone agent, and returns its seed.
func reset_everything(seed_of: Callable, options: Dictionary) -> void:
	population.sweep()
	population.seat_newcomers()
	for episode in population.arenas:
		_begin_arena(episode, seed_of.call(episode), options)
	population.sweep()
	var seated := population.seat_newcomers()
	population.journal.clear()
	for behavior in population.behaviors:
		population.journal.agents_added(behavior, behavior.present)
	for episode in population.arenas:
		if episode in seated:
			_admit_arena(episode)
		else:
			_begin_members(episode, seed_of.call(episode), options)
	for episode in population.everyone:
		if episode.behavior != null and episode.arena == null:
			_begin(episode, seed_of.call(episode), options)
	admit()


## Resets arenas and lone agents whose episodes have stopped, each with its `next_seed`.
func reset(episodes: Array[Episode], options: Dictionary) -> void:
	admit()
	for episode in episodes:
		var with_seed := episode.next_seed
		episode.next_seed = Episode.NO_SEED
		# One that has just taken the slot is already in its first episode, and one that has left is no arena.
		if episode.is_live or (episode.behavior == null and episode not in population.arenas):
			continue
		if episode.behavior == null:
			_reset_arena(episode, with_seed, options)
		else:
			population.journal.reset(episode)
			_begin(episode, with_seed, options)
	admit()


func _reset_arena(episode: Episode, with_seed: int, options: Dictionary) -> void:
	_begin_arena(episode, with_seed, options)
	population.sweep()
	admit(episode)
	# If its _reset loaded the scene again, the new arena's arrival completes the reset.
	if episode.node != null and _arena_resets.has(episode) and not episode.members.any(_is_fresh):
		population.journal.reset(episode)
		_begin_members(episode, with_seed, options)
	admit()


func _admit_arena(episode: Episode) -> void:
	if awaited_arenas.has(episode):
		var request := awaited_arenas[episode]
		awaited_arenas.erase(episode)
		_reset_arena(episode, request[0], request[1])
	elif not population.needs_slots:
		_reset_arena(episode, Episode.NO_SEED, {})


func _on_arena_leaving(episode: Episode) -> void:
	if _arena_resets.has(episode):
		# Nobody has seen this episode yet, so the arena that takes its place begins it.
		awaited_arenas[episode] = _arena_resets[episode]
		abandon([episode])
		return
	# No signal: the game removed it itself, and a handler that reloads the scene would do so again.
	episode.ending = episode.ending if episode.ending else Agent.Completion.TRUNCATED
	_end_arena(episode)


func _begin_arena(episode: Episode, with_seed: int, options: Dictionary) -> void:
	if episode.node == null:
		if population.needs_slots:
			awaited_arenas[episode] = [with_seed, options]
		return
	_arena_resets[episode] = [with_seed, options]
	for team: String in episode.node.owed_to_teams:
		episode.node.owed_to_teams[team] = 0.0
	_begin(episode, with_seed, options)


## Seat j of a behavior gets the arena's seed + j.
func _begin_members(arena: Episode, arena_seed: int, options: Dictionary) -> void:
	var members := arena.members.duplicate()
	members.sort_custom(_is_seated_before)
	for member: Episode in members:
		if member.node != null:
			var has_seed := arena_seed != Episode.NO_SEED and member.slot >= 0
			_begin(member, arena_seed + member.slot % member.behavior.seats.size() if has_seed else -1, options)


func _begin(episode: Episode, with_seed: int, options: Dictionary, is_fresh := true) -> void:
	var node := episode.node
	if with_seed != Episode.NO_SEED:
		node.rng.seed = _scramble(with_seed, node.behavior if node is Agent else "")
	episode.begin(settling_frames, is_fresh)
	if is_fresh:
		_fresh.append(episode)
	if settling_frames and episode not in settling:
		settling = settling.duplicate()
		settling.append(episode)
	node.reset_options = options
	node._reset()


func _end_arena(episode: Episode) -> void:
	for member in episode.members:
		if member.ending != Agent.Completion.TERMINATED:
			member.ending = episode.ending
	population.journal.arena_row(episode, true)
	ended.append(episode)
	episode.stop()


func _end_agents(episodes: Array[Episode]) -> void:
	population.journal.agent_rows(episodes[0].behavior, episodes, true)
	for episode in episodes:
		episode.stop()
		if episode.arena == null:
			ended.append(episode)
	for episode in episodes:
		if episode.node != null:
			episode.node.episode_ended.emit(episode.ending)


static func _is_fresh(episode: Episode) -> bool:
	return episode.is_live and episode.is_fresh


static func _is_seated_before(one: Episode, other: Episode) -> bool:
	if one.behavior != other.behavior:
		return one.behavior.index < other.behavior.index
	return one.slot < other.slot


## Godot's generator starts alike from seeds that are alike, and a trainer's seeds count up.
static func _scramble(with_seed: int, salt: String) -> int:
	return ("%d %s" % [with_seed, salt]).sha256_buffer().decode_s64(0)

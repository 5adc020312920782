extends "journal.gd"
## Keeps what happens as the events of a tick. Each row is read from the scene at the moment that it is added.

enum Kind { ADDED = 1, REMOVED, AGENTS_RESET, ROWS, ARENAS_RESET, ARENA_ROWS }

const Arena := preload("../env_arena.gd")
const Census := preload("census.gd")
const Rows := preload("../wire/rows.gd")
const Space := preload("../env_space.gd")
const Tensor := preload("../wire/tensor.gd")

## Whether rows say which action was in force, for a demonstration.
var reports_actions := false
## Each is its Kind, the number that the schema gives it, and then: a Rows; or a behavior's index and some ids,
## which for a removal are followed by its reward and its completion.
var events: Array[Array] = []

var _census: Census
## Rows of the arenas' old episodes go first, so that those who die in this tick share its team rewards.
var _old_arena_events := 0
var _running_arenas: Rows
var _new_arenas: Rows
## The final rows that later ones may join, by behavior. A join or a removal closes them.
## A reset need not, since what it begins cannot end in the same tick.
var _finals: Dictionary[int, Rows] = {}
var _removals: Dictionary[Episode, Array] = {}


func _init(census: Census) -> void:
	_census = census


func clear() -> void:
	events.clear()
	_removals.clear()
	_finals.clear()
	_old_arena_events = 0
	_running_arenas = null
	_new_arenas = null


func agents_added(behavior: Behavior, episodes: Array[Episode]) -> void:
	if episodes:
		_add([Kind.ADDED, behavior.index, episodes.map(func(episode: Episode) -> int: return episode.slot)])


func agent_removed(episode: Episode) -> void:
	if episode.slot >= 0:
		var ending := [episode.owed, episode.ending] if episode.is_live else [0.0, 0]
		_add([Kind.REMOVED, episode.behavior.index, [episode.slot]] + ending)
		_removals[episode] = events[-1]


func amend_removal(episode: Episode, reward: float, completion: int) -> void:
	if _removals.has(episode):
		var event := _removals[episode]
		event[3] += reward
		if completion and event[4] != Arena.Completion.TERMINATED:
			event[4] = completion


func reset(episode: Episode) -> void:
	var index: int = -1 if episode.behavior == null else episode.behavior.index
	var kind := Kind.ARENAS_RESET if index < 0 else Kind.AGENTS_RESET
	if events and events[-1][0] == kind and events[-1][1] == index and episode.slot not in events[-1][2]:
		events[-1][2].append(episode.slot)
	else:
		events.append([kind, index, [episode.slot]])


func agent_rows(behavior: Behavior, episodes: Array[Episode], are_final: bool) -> void:
	var rows: Rows = _finals.get(behavior.index) if are_final else null
	if rows == null:
		rows = Rows.new(behavior.index, behavior.observation_leaves.size(), are_final)
		events.append([Kind.ROWS, rows])
	if are_final:
		_finals[behavior.index] = rows
	var ids := rows.ids
	var rewards := rows.rewards
	var completions := rows.completions
	for episode in episodes:
		ids.append(episode.slot)
		rewards.append(episode.collect())
		completions.append(episode.ending if are_final else 0)
	behavior.pack_observations(episodes, rows.columns)
	if behavior.mask_space != null:
		_add_masks(rows, behavior, episodes)
	if behavior.has_info:
		# A behavior gains info when an agent that has some joins.
		rows.infos.resize(ids.size() - episodes.size())
		for episode in episodes:
			rows.infos.append(episode.node._info().duplicate(true))
	if reports_actions:
		_add_actions(rows, behavior, episodes)


func arena_row(episode: Episode, is_final: bool) -> void:
	var arena: Arena = episode.node
	var leaves := [] if _census.state_space == null else _census.state_space.leaves().values()
	var rows := _rows_for_arena(episode.is_fresh, is_final, leaves.size())
	rows.ids.append(episode.slot)
	rows.completions.append(episode.ending if is_final else 0)
	for team in _census.teams:
		rows.rewards.append(arena.owed_to_teams[team])
		arena.owed_to_teams[team] = 0.0
	if leaves:
		_pack(Behavior.split(_census.state_space, arena._state(), arena, "_state()"), leaves, rows.columns)
	rows.infos.append(arena._info().duplicate(true))


func _rows_for_arena(is_fresh: bool, is_final: bool, leaves: int) -> Rows:
	var shared := _new_arenas if is_fresh else _running_arenas
	if shared != null and not is_final:
		return shared
	var rows := Rows.new(-1, leaves, not is_fresh)
	if is_fresh:
		_new_arenas = rows
		_add([Kind.ARENA_ROWS, rows])
		return rows
	if not is_final:
		_running_arenas = rows
	events.insert(_old_arena_events, [Kind.ARENA_ROWS, rows])
	_old_arena_events += 1
	return rows


func _add(event: Array) -> void:
	_finals.clear()
	events.append(event)


func _add_masks(rows: Rows, behavior: Behavior, episodes: Array[Episode]) -> void:
	var leaves := behavior.action_leaves.values()
	rows.masks.resize(leaves.size())
	for episode in episodes:
		var flags := behavior.mask(episode.node)
		var start := 0
		for leaf in leaves.size():
			var end: int = start + leaves[leaf].choice_count()
			rows.masks[leaf].append_array(flags.slice(start, end))
			start = end


## Zeros before the episode's first action.
func _add_actions(rows: Rows, behavior: Behavior, episodes: Array[Episode]) -> void:
	var leaves := behavior.action_leaves.values()
	rows.actions.resize(leaves.size())
	for episode in episodes:
		if episode.action != null:
			_pack(Behavior.split(behavior.action_space, episode.action, episode.node, "action"), leaves, rows.actions)
			continue
		for leaf in leaves.size():
			var width: int = leaves[leaf].size * Tensor.ITEM_SIZES[leaves[leaf].dtype]
			var zeros := PackedByteArray()
			zeros.resize(width)
			rows.actions[leaf].append_array(zeros)


## `flat` has an array for each leaf, or none after a fault.
static func _pack(flat: Array, leaves: Array, columns: Array[PackedByteArray]) -> void:
	for leaf in flat.size():
		columns[leaf].append_array(Tensor.pack(leaves[leaf].dtype, flat[leaf]))

extends RefCounted
## Holds the game still, while new episodes settle in frames that take no time.
##
## A tiny delta is not enough, since many scripts do the same in every frame whatever its delta. So the tree is
## paused, and then all is let run except the branches that hold only agents in mid-episode.

const Episode := preload("episode.gd")

## Whether the tree is paused by this, and not by the game.
var is_active := false

var _tree: SceneTree
var _settling: Array[Episode] = []
## The nodes whose process modes were changed to Always, and to Pausable. Some may have been freed since.
var _let_run: Array = []
var _held: Array = []


func _init(tree: SceneTree) -> void:
	_tree = tree


## No script runs in the frame that now begins.
func skip_frame(with_physics := false) -> void:
	_restore_modes()
	is_active = true
	_tree.paused = true
	_set_physics_active(with_physics)


## In the frame that now begins the physics runs, and so does every script but the running agents'.
func hold(settling: Array[Episode], everyone: Array[Episode]) -> void:
	is_active = true
	_tree.paused = true
	_set_physics_active(true)
	if _let_run and settling == _settling:
		return
	_restore_modes()
	_settling = settling
	var ancestry := _ancestry_of(settling)
	# With nothing settling, an arena is awaited, and any script may be the one that brings it.
	if settling:
		# These come first, so that they are not woken only to be paused again.
		_held = _switch(_other_branches(everyone, ancestry), Node.PROCESS_MODE_INHERIT, Node.PROCESS_MODE_PAUSABLE)
	_let_run = _switch(ancestry.keys(), Node.PROCESS_MODE_PAUSABLE, Node.PROCESS_MODE_ALWAYS)


## The game runs again, from the frame that now begins.
func release() -> void:
	if is_active:
		is_active = false
		_tree.paused = false
		_restore_modes()
		_set_physics_active(true)


## These episodes' nodes with all their ancestors, and the root.
func _ancestry_of(episodes: Array[Episode]) -> Dictionary[Node, bool]:
	var ancestry: Dictionary[Node, bool] = {_tree.root: true}
	for episode in episodes:
		var node := episode.node
		while node != null and not ancestry.has(node):
			ancestry[node] = true
			node = node.get_parent()
	return ancestry


## For each episode outside the ancestry, the node at which its branch leaves it.
static func _other_branches(episodes: Array[Episode], ancestry: Dictionary[Node, bool]) -> Array:
	var branches := []
	for episode in episodes:
		var branch: Node = null
		var node := episode.node
		while node != null and not ancestry.has(node):
			branch = node
			node = node.get_parent()
		branches.append(branch)
	return branches


## A mode that the game has set meanwhile stays.
func _restore_modes() -> void:
	_switch(_let_run, Node.PROCESS_MODE_ALWAYS, Node.PROCESS_MODE_PAUSABLE)
	_switch(_held, Node.PROCESS_MODE_PAUSABLE, Node.PROCESS_MODE_INHERIT)
	_let_run = []
	_held = []


## Changes the process mode of those nodes that have the first, and returns them.
static func _switch(nodes: Array, from: Node.ProcessMode, to: Node.ProcessMode) -> Array:
	var switched := []
	for node: Variant in nodes:
		if is_instance_valid(node) and node.process_mode == from:
			node.process_mode = to
			switched.append(node)
	return switched


static func _set_physics_active(is_on: bool) -> void:
	PhysicsServer2D.set_active(is_on)
	PhysicsServer3D.set_active(is_on)

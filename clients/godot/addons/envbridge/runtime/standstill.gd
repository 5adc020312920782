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
## By instance id, the process mode to put back and the one that was set.
var _modes: Dictionary[int, Array] = {}


func _init(tree: SceneTree) -> void:
	_tree = tree


## No script runs in the frame that now begins.
func skip_frame(with_physics := false) -> void:
	_restore_modes()
	is_active = true
	_tree.paused = true
	_set_physics_active(with_physics)


## In the frame that now begins the physics runs, and so does every script but the running agents'.
func hold(settling: Array[Episode], everyone: Callable) -> void:
	is_active = true
	_tree.paused = true
	_set_physics_active(true)
	if _modes and settling == _settling:
		return
	_restore_modes()
	_settling = settling
	var branches := _branches_of(settling)
	for node in branches:
		if node.process_mode == Node.PROCESS_MODE_PAUSABLE or node == _tree.root:
			_set_mode(node, Node.PROCESS_MODE_ALWAYS)
	# With nothing settling, an arena is awaited, and any script may be the one that brings it.
	if settling.is_empty():
		return
	for episode: Episode in everyone.call():
		var node := episode.node
		if node != null and not branches.has(node):
			while not branches.has(node.get_parent()):
				node = node.get_parent()
			if node.process_mode == Node.PROCESS_MODE_INHERIT:
				_set_mode(node, Node.PROCESS_MODE_PAUSABLE)


## The game runs again, from the frame that now begins.
func release() -> void:
	if is_active:
		is_active = false
		_restore_modes()
		_tree.paused = false
		_set_physics_active(true)


## These episodes' nodes with all their ancestors, and the root.
func _branches_of(episodes: Array[Episode]) -> Dictionary[Node, bool]:
	var branches: Dictionary[Node, bool] = {_tree.root: true}
	for episode in episodes:
		var node := episode.node
		while node != null and not branches.has(node):
			branches[node] = true
			node = node.get_parent()
	return branches


func _set_mode(node: Node, mode: Node.ProcessMode) -> void:
	_modes[node.get_instance_id()] = [node.process_mode, mode]
	node.process_mode = mode


func _restore_modes() -> void:
	var ids := _modes.keys()
	ids.reverse()
	for id: int in ids:
		var node: Node = instance_from_id(id)
		# A mode that the game has set meanwhile stays.
		if node != null and node.process_mode == _modes[id][1]:
			node.process_mode = _modes[id][0]
	_modes.clear()


static func _set_physics_active(is_on: bool) -> void:
	PhysicsServer2D.set_active(is_on)
	PhysicsServer3D.set_active(is_on)

extends RefCounted
## Keeps the physics step of a frame that takes no time from changing any rigid body's velocity.
##
## Godot's own physics divides a joint's error, and a kinematic body's jump, by the delta. With a tiny one, that
## would throw bodies away at thousands of metres a second. Jolt mends joints by position and limits speeds. Its
## bodies must be left alone: it would multiply the impulses of a restored velocity by the ratio of the two deltas.

const _GROUP := &"envbridge_rigid_bodies"

var _tree: SceneTree
## For each body: the node, its linear and its angular velocity, and whether it was put to sleep.
var _saved: Array[Array] = []


func _init(tree: SceneTree) -> void:
	_tree = tree


static func is_jolt() -> bool:
	return "Jolt" in ProjectSettings.get_setting_with_override("physics/3d/physics_engine")


## Call this with every node of the scene.
static func follow(node: Node) -> void:
	var is_3d := node is RigidBody3D or node is PhysicalBone3D
	if node is RigidBody2D or (is_3d and not is_jolt()):
		node.add_to_group(_GROUP)


## Call this as such a frame begins. The velocities are read after its scripts, and put back after its step.
func guard_frame() -> void:
	if _tree.has_group(_GROUP):
		# Deferred twice, so that it also comes after what those scripts defer.
		(func() -> void: _save.call_deferred()).call_deferred()


## Call this as the next frame begins, since the engine may run several with no process_frame between them.
func finish_frame() -> void:
	if _saved:
		_restore(true)


func _save() -> void:
	for body in _tree.get_nodes_in_group(_GROUP):
		var state: Object = _state_of(body)
		if state == null or body.get(&"freeze"):
			continue
		# Asleep, it keeps its forces, and what the solver has learnt about its joints and contacts.
		var is_put_to_sleep: bool = not body.can_process() and not state.sleeping
		_saved.append([body, state.linear_velocity, state.angular_velocity, is_put_to_sleep])
		if is_put_to_sleep:
			state.sleeping = true
	if not _tree.process_frame.is_connected(_restore):
		_tree.process_frame.connect(_restore, CONNECT_ONE_SHOT)


func _restore(has_integrated := false) -> void:
	for saved in _saved:
		var state: Object = _state_of(saved[0]) if is_instance_valid(saved[0]) else null
		# By then its own _integrate_forces may have given it the velocity of its new episode.
		if state == null or (has_integrated and not saved[3] and saved[0].has_method(&"_integrate_forces")):
			continue
		if saved[3]:
			state.sleeping = false
		# Setting a velocity wakes a body, so one that has not changed is left alone.
		if state.linear_velocity != saved[1] or state.angular_velocity != saved[2]:
			saved[0].linear_velocity = saved[1]
			saved[0].angular_velocity = saved[2]
	_saved.clear()


## Null for a body that is in no space, as a disabled one is.
static func _state_of(body: Node) -> Object:
	var server: Object = PhysicsServer3D
	if body is Node2D:
		server = PhysicsServer2D
	var rid: RID = body.get_rid()
	return server.body_get_direct_state(rid) if server.body_get_space(rid).is_valid() else null

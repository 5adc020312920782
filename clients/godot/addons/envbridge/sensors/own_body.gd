extends RefCounted
## Finds the bodies and areas that are the agent's own, which its sensors must not see.


## The nearest body above the sensor, or else the nearest area, or else the sensor itself.
static func around(sensor: Node) -> Node:
	var carriers := _carriers(sensor)
	for carrier in carriers:
		if carrier.is_class("PhysicsBody2D") or carrier.is_class("PhysicsBody3D"):
			return carrier
	return carriers[0] if carriers else sensor


## What the sensor rides on, and all that is under the body, which may be null for the nearest.
## [param on_change] is called once that may be out of date.
static func colliders(sensor: Node, body: Node, on_change: Callable) -> Array[RID]:
	_watch(sensor.tree_entered, on_change)
	var parts := _carriers(sensor)
	var waiting: Array[Node] = [around(sensor) if body == null else body]
	while waiting:
		var part: Node = waiting.pop_back()
		parts.append(part)
		waiting.append_array(part.get_children().filter(_moves_with_parent))
		_watch(part.child_order_changed, on_change)
	var found: Array[RID] = []
	for part: Node in parts.filter(_is_collider):
		found.append(part.call("get_rid"))
	return found


static func _watch(change: Signal, on_change: Callable) -> void:
	if not change.is_connected(on_change):
		change.connect(on_change, CONNECT_ONE_SHOT)


static func _carriers(sensor: Node) -> Array[Node]:
	var found: Array[Node] = []
	var ancestor := sensor.get_parent()
	while ancestor != null:
		if _is_collider(ancestor):
			found.append(ancestor)
		ancestor = ancestor.get_parent()
	return found


static func _is_collider(node: Node) -> bool:
	return node.is_class("CollisionObject2D") or node.is_class("CollisionObject3D")


## A top-level child, such as a bullet or a goal, is a thing of its own.
static func _moves_with_parent(node: Node) -> bool:
	return not node.get("top_level")

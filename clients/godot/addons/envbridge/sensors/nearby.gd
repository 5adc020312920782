extends RefCounted
## What the 2D and 3D nearby sensors share: which entities are listed, and what each reads as.

const Faults := preload("../wire/faults.gd")
const Groups := preload("groups.gd")
const Space := preload("../env_space.gd")

## The properties that some body has lacked. A misspelt one would otherwise read as 0 without a word.
static var _missed: Dictionary[String, bool] = {}


static func space(sensor: Node, dimensions: int) -> Space:
	var size: int = dimensions + sensor.groups.size() + sensor.properties.size()
	return Space.entity_list(Space.box([size]), sensor.max_count)


## The items for these colliders, nearest first. [param pose] is the sensor's, in 2D or 3D.
static func read(sensor: Node, pose: Variant, colliders: Array) -> Array[PackedFloat32Array]:
	var to_local: Variant = pose.inverse()
	var found := []
	for collider: Object in colliders:
		if not (collider is Node2D or collider is Node3D):
			continue
		var offset: Variant = to_local * collider.global_position / sensor.radius
		if offset.length() <= 1.0:
			found.append([offset.length(), _item(sensor, collider, offset)])
	# Ties go by the item, since the engine's order may differ from run to run.
	found.sort_custom(_is_before)
	var items: Array[PackedFloat32Array] = []
	for entity: Array in found.slice(0, sensor.max_count):
		items.append(entity[1])
	return items


static func _is_before(one: Array, other: Array) -> bool:
	return one[0] < other[0] if one[0] != other[0] else Array(one[1]) < Array(other[1])


static func _item(sensor: Node, entity: Node, offset: Variant) -> PackedFloat32Array:
	var item := PackedFloat32Array()
	Space.append_floats(offset, item)
	var first_flag := item.size()
	item.resize(first_flag + sensor.groups.size())
	Groups.flag(entity, sensor.groups, item, first_flag)
	for property: String in sensor.properties:
		var value: Variant = entity.get_indexed(property)
		var is_number := value is float or value is int or value is bool
		if not is_number and value != null:
			Faults.report('%s: the "%s" of %s is not one number' % [sensor.get_path(), property, entity.get_path()])
		if value == null and not _missed.has(property):
			_missed[property] = true
			push_warning('envbridge: %s has no "%s", which %s reads as 0' % [entity.name, property, sensor.get_path()])
		item.append(float(value) if is_number else 0.0)
	return item

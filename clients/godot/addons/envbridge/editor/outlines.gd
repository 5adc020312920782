extends RefCounted
## The lines that show where a sensor looks, as pairs of points in the world.
##
## In the editor a sensor's script does not run, so this uses only its exported settings and static functions.

const Grid := preload("../sensors/grid.gd")
const Grid2D := preload("../sensors/grid_sensor_2d.gd")
const Grid3D := preload("../sensors/grid_sensor_3d.gd")
const Nearby2D := preload("../sensors/nearby_sensor_2d.gd")
const Nearby3D := preload("../sensors/nearby_sensor_3d.gd")
const Pose := preload("../sensors/pose.gd")
const Rays2D := preload("../sensors/ray_sensor_2d.gd")
const Rays3D := preload("../sensors/ray_sensor_3d.gd")

const _RING_SIDES := 32


## Whether the node is a ray, grid or nearby sensor.
static func can_draw(node: Node) -> bool:
	return [Rays2D, Rays3D, Grid2D, Grid3D, Nearby2D, Nearby3D].any(
		func(type: Script) -> bool: return is_instance_of(node, type)
	)


static func in_2d(sensor: Node2D) -> PackedVector2Array:
	if is_instance_of(sensor, Rays2D):
		return Pose.in_2d(sensor) * PackedVector2Array(_rays(sensor, Rays2D.ray_tips(sensor)))
	var flat := _grid(sensor, sensor.cell_size) if is_instance_of(sensor, Grid2D) else _ring(sensor.radius)
	return Pose.in_2d(sensor) * flat


static func in_3d(sensor: Node3D) -> PackedVector3Array:
	if is_instance_of(sensor, Rays3D):
		return Pose.in_3d(sensor) * PackedVector3Array(_rays(sensor, Rays3D.ray_tips(sensor)))
	var is_grid := is_instance_of(sensor, Grid3D)
	var level := PackedVector3Array()
	for point in _grid(sensor, Vector2(sensor.cell_size.x, sensor.cell_size.z)) if is_grid else _ring(sensor.radius):
		level.append(Vector3(point.x, 0.0, point.y))
	return Pose.in_3d(sensor) * level


## Each stops where it hits.
static func _rays(sensor: Node, tips: Variant) -> Array:
	var readings := _first_readings(sensor, tips.size())
	var lines := []
	for ray in readings.size():
		lines.append(tips[ray] * 0.0)
		lines.append(tips[ray] * (1.0 - readings[ray]))
	return lines


## A cell with something in it is crossed.
static func _grid(sensor: Node, cell_size: Vector2) -> PackedVector2Array:
	var centres := Grid.centres(sensor.cells, cell_size)
	var readings := _first_readings(sensor, centres.size())
	var lines := PackedVector2Array()
	for cell in centres.size():
		var box := Rect2(centres[cell] - cell_size / 2.0, cell_size)
		var corners := [box.position, Vector2(box.end.x, box.position.y), box.end, Vector2(box.position.x, box.end.y)]
		for side in 4:
			lines.append_array([corners[side - 1], corners[side]])
		if readings[cell]:
			lines.append_array([corners[0], corners[2], corners[1], corners[3]])
	return lines


static func _ring(radius: float) -> PackedVector2Array:
	var lines := PackedVector2Array()
	for side in _RING_SIDES:
		lines.append(Vector2.from_angle(TAU * side / _RING_SIDES) * radius)
		lines.append(Vector2.from_angle(TAU * (side + 1) / _RING_SIDES) * radius)
	return lines


## The first number of each ray or cell. A game's own read() is not called, since it may draw random numbers.
static func _first_readings(sensor: Node, count: int) -> PackedFloat32Array:
	var firsts := PackedFloat32Array()
	firsts.resize(count)
	if not Engine.is_editor_hint() and sensor.get_script() in [Rays2D, Rays3D, Grid2D, Grid3D]:
		var readings: PackedFloat32Array = sensor.read()
		for index in count:
			firsts[index] = readings[index * (1 + sensor.groups.size())]
	return firsts

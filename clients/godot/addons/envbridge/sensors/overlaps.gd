extends RefCounted
## Asks the physics engine what a shape overlaps, for a grid or a nearby sensor in 2D or 3D.

const OwnBody := preload("own_body.gd")

var _query: RefCounted
var _physics: Object
var _own_body: Node
var _is_stale := true
var _limit := 16


## [param query] is a PhysicsShapeQueryParameters2D or 3D.
func _init(query: RefCounted, shape: Resource) -> void:
	_query = query
	query.shape = shape


## Takes the sensor's settings. Call it at the start of each reading.
func prepare(sensor: Node, physics: Object) -> void:
	_physics = physics
	_query.collision_mask = sensor.collision_mask
	_query.collide_with_areas = sensor.sees_areas
	var body: Node = sensor.own_body if is_instance_valid(sensor.own_body) else null
	if _is_stale or body != _own_body:
		_own_body = body
		_query.exclude = OwnBody.colliders(sensor, body, _on_body_changed)
		_is_stale = false


## Each body or area that the shape overlaps when it is here, once. One that has no node is null.
func at(pose: Variant) -> Array:
	_query.transform = pose
	var hits: Array[Dictionary] = _physics.intersect_shape(_query, _limit)
	# The engine drops what is past the limit without a word.
	while hits.size() == _limit:
		_limit *= 2
		hits = _physics.intersect_shape(_query, _limit)
	var colliders := {}
	for hit in hits:
		colliders[hit.collider] = true
	return colliders.keys()


func _on_body_changed() -> void:
	_is_stale = true

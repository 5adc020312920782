extends RefCounted
## Where a sensor is and which way it faces, without its scale.


static func in_2d(sensor: Node2D) -> Transform2D:
	return Transform2D(sensor.global_rotation if sensor.turns_with_parent else 0.0, sensor.global_position)


static func in_3d(sensor: Node3D) -> Transform3D:
	var facing := sensor.global_basis.orthonormalized() if sensor.turns_with_parent else Basis.IDENTITY
	return Transform3D(facing, sensor.global_position)

class_name EnvCameraSensor3D
extends Node3D
## A picture of the world along -Z, as bytes shaped [height, width, channels].
##
## List the sensor in an agent's sensors. It needs a renderer, so it does not work with --headless.

const Film := preload("film.gd")
const Space := preload("../env_space.gd")

@export var resolution := Vector2i(64, 64)
@export var grayscale := false
@export_range(1.0, 179.0, 0.1, "degrees") var fov := 75.0
@export_flags_3d_render var cull_mask := 0xFFFFF

var _film := Film.new()
var _camera := Camera3D.new()


func _init() -> void:
	_camera.physics_interpolation_mode = Node.PHYSICS_INTERPOLATION_MODE_OFF
	_film.add_child(_camera)
	add_child(_film, false, INTERNAL_MODE_BACK)


func space() -> Space:
	return Space.image(resolution.x, resolution.y, 1 if grayscale else 3)


func read() -> PackedByteArray:
	return _film.develop(grayscale)


## Called just before the picture is taken.
func aim() -> void:
	_film.size = resolution
	_camera.fov = fov
	_camera.cull_mask = cull_mask
	_camera.global_transform = global_transform
	_camera.force_update_transform()

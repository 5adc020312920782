class_name EnvCameraSensor2D
extends Node2D
## A picture of the world around this node, turning with it, as bytes shaped [height, width, channels].
##
## List the sensor in an agent's sensors. It needs a renderer, so it does not work with --headless.

const Film := preload("film.gd")
const Space := preload("../env_space.gd")

@export var resolution := Vector2i(64, 64)
@export var grayscale := false
## The picture's pixels for each of the world's.
@export_range(0.01, 4.0, 0.01, "or_greater") var zoom := 0.25

var _film := Film.new()


func _init() -> void:
	_film.disable_3d = true
	add_child(_film, false, INTERNAL_MODE_BACK)


func space() -> Space:
	return Space.image(resolution.x, resolution.y, 1 if grayscale else 3)


func read() -> PackedByteArray:
	return _film.develop(grayscale)


## Called just before the picture is taken.
func aim() -> void:
	_film.size = resolution
	_film.world_2d = get_world_2d()
	var view := Transform2D(global_rotation, Vector2.ONE / zoom, 0.0, global_position)
	_film.canvas_transform = view.affine_inverse().translated(Vector2(resolution) / 2.0)

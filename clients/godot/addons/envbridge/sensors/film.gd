extends SubViewport
## The viewport of a camera sensor. All of them are drawn together, at most once in a physics frame.

const GROUP := &"envbridge_films"

var _frame := -1


func _init() -> void:
	render_target_update_mode = UPDATE_DISABLED
	add_to_group(GROUP)


## The pixels as they are now, row by row.
func develop(is_grayscale: bool) -> PackedByteArray:
	if _frame != Engine.get_physics_frames():
		get_tree().call_group(GROUP, "expose")
		_draw_without_the_window()
	var image := get_texture().get_image()
	image.convert(Image.FORMAT_L8 if is_grayscale else Image.FORMAT_RGB8)
	return image.get_data()


func expose() -> void:
	_frame = Engine.get_physics_frames()
	get_parent().call("aim")
	render_target_update_mode = UPDATE_ONCE


func _draw_without_the_window() -> void:
	var window := get_tree().root.get_viewport_rid()
	var mode := RenderingServer.viewport_get_update_mode(window)
	RenderingServer.viewport_set_update_mode(window, RenderingServer.VIEWPORT_UPDATE_DISABLED)
	RenderingServer.force_draw(false)
	RenderingServer.viewport_set_update_mode(window, mode)

@tool
class_name EnvPreview
extends Node
## Draws the scene's sensors in the editor and in debug runs, and warns of mistakes in its set-up before Play.
##
## Add one anywhere in a scene. It is the add-on's only tool script, because Godot warns of every ordinary script
## that extends one.

const Film := preload("sensors/film.gd")
const Mistakes := preload("editor/mistakes.gd")
const Outlines := preload("editor/outlines.gd")

const _SCAN_MILLISECONDS := 500

@export var color := Color(1.0, 0.8, 0.2, 0.7)
## Whether to draw in a debug run too. It never does while there is a camera sensor, which would see the lines.
@export var draws_in_game := true

var _sensors: Array = []
var _warnings := PackedStringArray()
var _next_scan := 0
var _drawn := []
var _canvas := Node2D.new()
var _mesh := ImmediateMesh.new()
var _material := StandardMaterial3D.new()


func _init() -> void:
	_canvas.z_index = RenderingServer.CANVAS_ITEM_Z_MAX
	_canvas.draw.connect(_draw_2d)
	add_child(_canvas, false, INTERNAL_MODE_BACK)
	_material.shading_mode = BaseMaterial3D.SHADING_MODE_UNSHADED
	_material.transparency = BaseMaterial3D.TRANSPARENCY_ALPHA
	var holder := MeshInstance3D.new()
	holder.mesh = _mesh
	holder.cast_shadow = GeometryInstance3D.SHADOW_CASTING_SETTING_OFF
	add_child(holder, false, INTERNAL_MODE_BACK)


func _ready() -> void:
	# Last, so that the lines are where the bodies have moved to.
	process_physics_priority = 1 << 20
	var is_watched := OS.is_debug_build() and DisplayServer.get_name() != "headless"
	set_physics_process(Engine.is_editor_hint() or is_watched)


func _physics_process(_delta: float) -> void:
	if Time.get_ticks_msec() >= _next_scan:
		_next_scan = Time.get_ticks_msec() + _SCAN_MILLISECONDS
		_scan()
	var flat := PackedVector2Array()
	var deep := PackedVector3Array()
	for sensor: Node in _sensors.filter(_is_shown) if _may_draw() else []:
		if sensor is Node2D:
			flat.append_array(Outlines.in_2d(sensor))
		else:
			deep.append_array(Outlines.in_3d(sensor))
	# Drawing the same again would keep the editor busy.
	if _drawn != [flat, deep, color]:
		_drawn = [flat, deep, color]
		_canvas.queue_redraw()
		_draw_3d(deep)


func _get_configuration_warnings() -> PackedStringArray:
	return _warnings


func _scan() -> void:
	var root := get_tree().edited_scene_root if Engine.is_editor_hint() else get_tree().root
	if root == null:
		return
	_sensors = root.find_children("*", "", true, false).filter(Outlines.can_draw)
	var warnings := Mistakes.under(root) if Engine.is_editor_hint() else _warnings
	if warnings != _warnings:
		_warnings = warnings
		update_configuration_warnings()


func _may_draw() -> bool:
	return Engine.is_editor_hint() or (draws_in_game and not get_tree().has_group(Film.GROUP))


func _is_shown(sensor: Variant) -> bool:
	return is_instance_valid(sensor) and sensor.is_inside_tree() and sensor.is_visible_in_tree()


func _draw_2d() -> void:
	if _drawn and _drawn[0]:
		_canvas.draw_multiline(_drawn[0], color)


func _draw_3d(lines: PackedVector3Array) -> void:
	_mesh.clear_surfaces()
	if lines.is_empty():
		return
	_material.albedo_color = color
	_mesh.surface_begin(Mesh.PRIMITIVE_LINES, _material)
	for point in lines:
		_mesh.surface_add_vertex(point)
	_mesh.surface_end()

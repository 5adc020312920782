@tool
extends Node
## In the editor, prints what the scene's EnvPreview warns of and draws, and quits.


func _physics_process(_delta: float) -> void:
	var preview := get_node("../Preview")
	var warnings: PackedStringArray = preview._get_configuration_warnings()
	if warnings.is_empty():
		return
	var points := {}
	for sensor: String in ["Rays", "Grid"]:
		points[sensor] = preview.Outlines.in_2d(get_node("../" + sensor)).size()
	points["Cone"] = preview.Outlines.in_3d(get_node("../Cone")).size()
	print(JSON.stringify({"warnings": warnings, "points": points}))
	set_physics_process(false)
	get_tree().quit()

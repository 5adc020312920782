extends RefCounted
## Finds out whether scripts failed to load because the editor has never scanned the project.


## What to tell the user, or "" if that is not the case.
static func problem_with(scene: Node) -> String:
	# The scan is what lists the classes, the add-on's own among them.
	if scene == null or scene.scene_file_path.is_empty() or ProjectSettings.get_global_class_list():
		return ""
	var broken := _broken_script(scene.scene_file_path, {})
	if broken.is_empty():
		return ""
	var fix := "open it in the editor once, or run `godot --headless --import` in its folder"
	return "%s did not load, and the project was never imported, so Godot knows no class_name; %s" % [broken, fix]


static func _broken_script(path: String, seen: Dictionary) -> String:
	seen[path] = true
	if path.get_extension() == "gd":
		var script: Script = load(path)
		return path if script == null or script.get_instance_base_type() == &"" else ""
	for dependency in ResourceLoader.get_dependencies(path):
		var file := dependency.get_slice("::", dependency.get_slice_count("::") - 1)
		var broken := "" if seen.has(file) else _broken_script(file, seen)
		if broken:
			return broken
	return ""

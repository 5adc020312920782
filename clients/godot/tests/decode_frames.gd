extends SceneTree
## Prints what the add-on reads from each frame file in its arguments, in the golden frames' JSON form.

const Faults := preload("res://addons/envbridge/wire/faults.gd")
const Response := preload("res://addons/envbridge/wire/response.gd")
const Tensor := preload("res://addons/envbridge/wire/tensor.gd")


func _initialize() -> void:
	for path in OS.get_cmdline_user_args():
		var frame := FileAccess.get_file_as_bytes(path)
		var end := 8 + frame.decode_u32(0)
		var found := _describe(Response.decode(frame.slice(8, end), frame.slice(end)))
		found["fault"] = Faults.take()
		print(JSON.stringify(found, "", false, true))
	quit()


func _describe(response: Response) -> Dictionary:
	return {
		"kind": Response.Kind.find_key(response.kind).to_lower(),
		"number": response.number,
		"capabilities": response.capabilities,
		"max_frame_bytes": response.max_frame_bytes,
		"reason": response.reason,
		"everything": response.everything,
		"seed": null if response.world_seed == Response.NO_SEED else str(response.world_seed),
		"targets": _selection(response.reset),
		"options": _named(response.options),
		"actions": response.actions.map(_actions),
		"reset": _selection(response.reset),
		"truncate": _selection(response.truncate),
		"restart": response.restart,
		"demonstration": response.demonstration,
		"values": _named(response.parameters),
		"mode": response.render_mode,
	}


func _selection(selection: Response.Selection) -> Dictionary:
	var agents := []
	for behavior in selection.agents:
		var seeds := selection.agents[behavior]
		agents.append({"behavior": behavior, "ids": seeds.keys(), "seeds": seeds.values().map(str)})
	return {"agents": agents, "arenas": selection.arenas.keys(), "arena_seeds": selection.arenas.values().map(str)}


func _actions(actions: Response.Actions) -> Dictionary:
	var columns := {}
	for key in actions.columns:
		var tensor := actions.columns[key]
		var dtype: String = Tensor.Dtype.find_key(tensor.dtype)
		columns[key] = {"dtype": dtype.to_lower(), "shape": tensor.shape, "values": Array(tensor.numbers())}
	return {"behavior": actions.behavior, "ids": actions.ids, "columns": columns}


func _named(values: Dictionary) -> Dictionary:
	var described := {}
	for name: String in values:
		described[name] = _value(values[name])
	return described


func _value(value: Variant) -> Dictionary:
	match typeof(value):
		TYPE_NIL:
			return {}
		TYPE_BOOL:
			return {"flag": value}
		TYPE_INT:
			return {"integer": str(value)}
		TYPE_FLOAT:
			return {"number": value}
		TYPE_STRING:
			return {"text": value}
		TYPE_ARRAY:
			return {"items": value.map(_value)}
		TYPE_DICTIONARY:
			return {"fields": _named(value)}
	return {"tensor": {"values": Array(value)}}

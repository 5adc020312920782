extends SceneTree
## Prints the actions, or the fault, for each case in the JSON file that its argument names.

const Faults := preload("res://addons/envbridge/wire/faults.gd")
const Policy := preload("res://addons/envbridge/runtime/policy.gd")
const Space := preload("res://addons/envbridge/env_space.gd")


func _initialize() -> void:
	for case: Dictionary in JSON.parse_string(FileAccess.get_file_as_string(OS.get_cmdline_user_args()[0])):
		var file := JSON.new()
		file.data = case.weights
		var policy := Policy.new(file, _space(case.sees).leaves(), _space(case.does), case.behavior)
		var actions := _play(policy, case) if policy.is_usable else []
		print(JSON.stringify({"actions": actions, "fault": Faults.take()}))
	quit()


func _play(policy: Policy, case: Dictionary) -> Array:
	var rng := RandomNumberGenerator.new()
	rng.seed = 0
	var actions := []
	for step: Dictionary in case.steps:
		if case.samples:
			actions.append(policy.decide(step.observation, step.mask, [], rng))
		else:
			actions.append(policy.act(step.observation, step.mask))
	return actions


## From the name of the function that makes it, and that function's arguments.
func _space(recipe: Array) -> Space:
	if recipe[0] == "dict":
		var entries := {}
		for entry: Array in recipe[1]:
			entries[entry[0]] = _space(entry[1])
		return Space.dict(entries)
	if recipe[0] == "bytes":
		var bytes := Space.box(recipe[1])
		bytes.dtype = Space.Tensor.Dtype.UINT8
		return bytes
	return (Space as GDScript).callv(recipe[0], recipe.slice(1))

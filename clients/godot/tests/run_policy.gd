extends SceneTree
## Prints the action, or the fault, for each case in the JSON file that its argument names.

const Faults := preload("res://addons/envbridge/wire/faults.gd")
const Policy := preload("res://addons/envbridge/runtime/policy.gd")
const Space := preload("res://addons/envbridge/env_space.gd")


func _initialize() -> void:
	var observations := Space.dict({"gear": Space.discrete(3), "position": Space.box([5])})
	var actions := {"numbers": Space.box([5]), "choices": Space.multi_discrete([3, 2]), "flags": Space.multi_binary(5)}
	for case: Dictionary in JSON.parse_string(FileAccess.get_file_as_string(OS.get_cmdline_user_args()[0])):
		var file := JSON.new()
		file.data = case.weights
		var policy := Policy.new(file, observations.leaves(), actions[case.kind])
		var action: Variant = policy.act([[case.gear], case.position], case.mask) if policy.is_usable else null
		print(JSON.stringify({"action": action, "fault": Faults.take()}))
	quit()

extends Logger
## Listens to the engine's log for script errors while a trainer drives.
##
## A function that hits one returns its type's default, such as a reward of 0. So an error in an agent's, arena's
## or sensor's code is a fault, and that step is never trained on. Any other is counted, and is only a warning.

const Faults := preload("../wire/faults.gd")

## The add-on calls these. An inner class has no file of its own by which to know it.
const _CALLBACKS: Array[String] = [
	"_observe",
	"_act",
	"_reward",
	"_completion",
	"_reset",
	"_mask",
	"_info",
	"_deciding",
	"_controls",
	"_state",
	"_announce_reset",
]

## The files of the agents', arenas' and sensors' scripts.
static var _files: Dictionary[String, bool] = {}

## Off while the game plays alone, when its scripts are no business of the bridge's.
var is_listening := false
## Whether every script error is a fault.
var is_strict := false
## How many were only warnings.
var count := 0

var _next_warning := 1


## Errors in this node's script, and in those that it extends, are faults from now on.
static func watch(node: Node) -> void:
	var script: Script = node.get_script()
	while script != null and not script.resource_path.begins_with(_own_folder()):
		_files[script.resource_path] = true
		script = script.get_base_script()


func _log_error(
	function: String,
	file: String,
	line: int,
	code: String,
	rationale: String,
	_editor_notify: bool,
	error_type: int,
	backtraces: Array[ScriptBacktrace]
) -> void:
	if not is_listening or error_type != ERROR_TYPE_SCRIPT:
		return
	var problem := "script error in %s (%s:%d): %s" % [function, file, line, rationale if rationale else code]
	# One in the add-on's own code has cut short its work, as when a callback returned something of the wrong type.
	if is_strict or file.begins_with(_own_folder()) or _is_ours(function, file) or backtraces.any(_passes_through_ours):
		Faults.report(problem)
	else:
		count += 1
		if count >= _next_warning:
			_next_warning *= 10
			# The logger itself may not print.
			_warn.call_deferred(count, problem)


## For the first error, the tenth, the hundredth and so on.
static func _warn(so_far: int, latest: String) -> void:
	push_warning("envbridge: %d script errors outside the agents' code so far. The latest: %s" % [so_far, latest])


func _passes_through_ours(backtrace: ScriptBacktrace) -> bool:
	for frame in backtrace.get_frame_count():
		if _is_ours(backtrace.get_frame_function(frame), backtrace.get_frame_file(frame)):
			return true
	return false


func _is_ours(function: String, file: String) -> bool:
	return function in _CALLBACKS or _files.has(file) or (file.begins_with(_own_folder()) and function == "read")


static func _own_folder() -> String:
	return (Faults as Script).resource_path.get_base_dir().get_base_dir() + "/"

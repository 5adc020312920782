extends Logger
## Holds the first thing that went wrong, since GDScript has no exceptions.
##
## A function that hits a script error returns its type's default, such as a reward of 0. So an
## instance also listens to the engine's log, and such a step is reported and never trained on.

static var _first := ""
static var _lock := Mutex.new()

## Off while the game plays alone, when its other scripts are no business of the bridge's.
var hears_script_errors := false


static func report(problem: String) -> void:
	_lock.lock()
	if _first.is_empty():
		_first = problem
	_lock.unlock()


static func any() -> bool:
	return not _first.is_empty()


## Returns the fault, or "" if there is none, and forgets it.
static func take() -> String:
	_lock.lock()
	var problem := _first
	_first = ""
	_lock.unlock()
	return problem


## Text from the other end, made safe for a terminal.
static func printable(text: String) -> String:
	return RegEx.create_from_string("[\\x00-\\x09\\x0b-\\x1f\\x7f-\\x9f]").sub(text, "?", true)


func _log_error(
	function: String,
	file: String,
	line: int,
	code: String,
	rationale: String,
	_editor_notify: bool,
	error_type: int,
	_script_backtraces: Array[ScriptBacktrace]
) -> void:
	if hears_script_errors and error_type == ERROR_TYPE_SCRIPT:
		report("script error in %s (%s:%d): %s" % [function, file, line, rationale if rationale else code])

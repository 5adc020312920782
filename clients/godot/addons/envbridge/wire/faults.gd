extends RefCounted
## Holds the first thing that went wrong, since GDScript has no exceptions.

## The fault, if there is one. Only this script changes it.
static var found: Array[String] = []
static var _lock := Mutex.new()


static func report(problem: String) -> void:
	_lock.lock()
	if found.is_empty():
		found.append(problem)
	_lock.unlock()


static func any() -> bool:
	return not found.is_empty()


## Returns the fault, or "" if there is none, and forgets it.
static func take() -> String:
	_lock.lock()
	var problem: String = found.pop_back() if found else ""
	_lock.unlock()
	return problem


## Text from the other end, made safe for a terminal.
static func printable(text: String) -> String:
	return RegEx.create_from_string("[\\x00-\\x09\\x0b-\\x1f\\x7f-\\x9f]").sub(text, "?", true)

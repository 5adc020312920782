extends RefCounted
## A node's exported variables, as the parameters that a trainer may set.

const Faults := preload("../wire/faults.gd")
const Values := preload("../wire/values.gd")
const Writer := preload("../wire/proto_writer.gd")

const _EXPORTED := PROPERTY_USAGE_SCRIPT_VARIABLE | PROPERTY_USAGE_EDITOR

var _node: Node
var _properties: Array[Dictionary] = []
var _defaults := {}


func _init(node: Node) -> void:
	_node = node
	if node == null:
		return
	for property in node.get_property_list():
		if property.usage & _EXPORTED == _EXPORTED and property.type in [TYPE_BOOL, TYPE_INT, TYPE_FLOAT, TYPE_STRING]:
			_properties.append(property)
			# One with no type and no initial value holds null.
			var value: Variant = node.get(property.name)
			_defaults[property.name] = type_convert(0 if value == null else value, property.type)


func apply(values: Dictionary) -> void:
	for name: String in values:
		if not is_instance_valid(_node):
			Faults.report("the bridge's parameter_node has been freed")
		elif not _defaults.has(name):
			Faults.report('there is no parameter "%s"; the simulator has %s' % [name, _defaults.keys()])
		elif not is_same(_node.get(name), values[name]):
			_node.set(name, values[name])


func restore_defaults() -> void:
	if is_instance_valid(_node):
		apply(_defaults)


## The schema's Parameter for each.
func encode() -> Array[Writer]:
	var messages: Array[Writer] = []
	for property in _properties:
		var message := Writer.new().text(1, property.name).message(2, Values.encode(_defaults[property.name]))
		var hints: PackedStringArray = property.hint_string.split(",")
		if property.hint == PROPERTY_HINT_RANGE:
			_add_range(message, hints, _defaults[property.name])
		elif property.hint == PROPERTY_HINT_ENUM:
			_add_choices(message, hints, _defaults[property.name])
		messages.append(message)
	return messages


## Godot lets a variable start outside its hint, as 0 or "". The game really runs with that, so it is allowed too.
func _add_range(message: Writer, hints: PackedStringArray, initial: float) -> void:
	var scale := PI / 180.0 if "radians_as_degrees" in hints else 1.0
	if "or_less" not in hints:
		message.number(3, minf(hints[0].to_float() * scale, initial))
	if "or_greater" not in hints:
		message.number(4, maxf(hints[1].to_float() * scale, initial))


## An integer's choices are written "Name" or "Name:value".
func _add_choices(message: Writer, hints: PackedStringArray, initial: Variant) -> void:
	var choices := []
	var number := -1
	for hint in hints:
		number = hint.get_slice(":", 1).to_int() if ":" in hint else number + 1
		choices.append(type_convert(hint, TYPE_STRING) if initial is String else number)
	if initial not in choices:
		choices.append(initial)
	for choice: Variant in choices:
		message.message(5, Values.encode(choice))

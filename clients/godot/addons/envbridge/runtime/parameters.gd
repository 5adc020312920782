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
			_defaults[property.name] = node.get(property.name)


func apply(values: Dictionary) -> void:
	for name: String in values:
		if not is_instance_valid(_node):
			Faults.report("the bridge's parameter_node has been freed")
		elif not _defaults.has(name):
			Faults.report('there is no parameter "%s"; the simulator has %s' % [name, _defaults.keys()])
		elif _node.get(name) != values[name]:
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
			_add_range(message, hints)
		elif property.hint == PROPERTY_HINT_ENUM:
			_add_choices(message, hints, property.type == TYPE_STRING)
		messages.append(message)
	return messages


func _add_range(message: Writer, hints: PackedStringArray) -> void:
	var scale := PI / 180.0 if "radians_as_degrees" in hints else 1.0
	if "or_less" not in hints:
		message.number(3, hints[0].to_float() * scale)
	if "or_greater" not in hints:
		message.number(4, hints[1].to_float() * scale)


## An integer's choices are written "Name" or "Name:value".
func _add_choices(message: Writer, hints: PackedStringArray, are_texts: bool) -> void:
	var number := -1
	for hint in hints:
		number = hint.get_slice(":", 1).to_int() if ":" in hint else number + 1
		message.message(5, Values.encode(hint) if are_texts else Values.encode(number))

extends Node
## Replaces its two agents at each reset of everything, as the manual advises. The first dies early.

const Counter := preload("counter.gd")


func _ready() -> void:
	get_parent().get_child(0).resetting.connect(_respawn.unbind(1))
	_respawn()


func _respawn() -> void:
	for survivor in get_children():
		survivor.queue_free()
	for flaw: String in ["dies", ""]:
		var agent := Counter.new()
		agent.flaw = flaw
		add_child(agent)

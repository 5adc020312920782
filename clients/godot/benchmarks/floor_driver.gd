extends Node
## The least that any bridge must do: bare floats each way in each step, with no header and no check.
##
## It reads two numbers for each seeker. It writes its reward, its completion, a final observation and the next one.

const Seeker := preload("seeker.gd")

const _OBSERVATION := 4 + Seeker.RAYS
const _ROW := 2 + 2 * _OBSERVATION

var _seekers: Array[Seeker]
var _rays: Array[RayCast2D] = []
var _targets := PackedVector2Array()
var _table := PackedFloat32Array()
var _socket := StreamPeerTCP.new()
var _frames := 0


func _init(seekers: Array[Seeker]) -> void:
	_seekers = seekers
	_table.resize(seekers.size() * _ROW)
	process_physics_priority = -1
	for index in Seeker.RAYS:
		_targets.append(Vector2.from_angle(TAU * index / Seeker.RAYS) * Seeker.SIGHT)
	for seeker in seekers:
		_rays.append(RayCast2D.new())
		_rays[-1].enabled = false
		seeker.add_child(_rays[-1])
	_socket.connect_to_host("127.0.0.1", OS.get_cmdline_user_args()[2].to_int())
	while _socket.get_status() == StreamPeerTCP.STATUS_CONNECTING:
		_socket.poll()
	_socket.set_no_delay(true)


func _physics_process(_delta: float) -> void:
	_frames += 1
	if _frames % Seeker.FRAMES_IN_A_STEP != 1:
		return
	for index in _seekers.size():
		var seeker := _seekers[index]
		_table[index * _ROW] = seeker.earned
		_table[index * _ROW + 1] = seeker.completion
		seeker.earned = 0.0
		if seeker.completion:
			_observe(index, index * _ROW + 2)
			seeker.begin()
		_observe(index, index * _ROW + 2 + _OBSERVATION)
	_socket.put_data(_table.to_byte_array())
	var answer := _socket.get_data(8 * _seekers.size())
	if answer[0] != OK:
		get_tree().quit()
		return
	var actions: PackedVector2Array = answer[1].to_vector2_array()
	for index in _seekers.size():
		_seekers[index].steering = actions[index]


func _observe(index: int, at: int) -> void:
	var table := _table
	var state := _seekers[index].state()
	table[at] = state.x
	table[at + 1] = state.y
	table[at + 2] = state.z
	table[at + 3] = state.w
	at += 4
	var ray := _rays[index]
	var eye := ray.global_position
	for target in _targets:
		ray.target_position = target
		ray.force_raycast_update()
		table[at] = 1.0 - eye.distance_to(ray.get_collision_point()) / Seeker.SIGHT if ray.is_colliding() else 0.0
		at += 1

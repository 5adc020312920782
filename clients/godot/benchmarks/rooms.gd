extends Node2D
## A room for each seeker, and what drives them. After `--`: COUNT addon, or COUNT floor PORT.

const Seeker := preload("seeker.gd")

const _WALL := 40.0


func _ready() -> void:
	var arguments := OS.get_cmdline_user_args()
	var seekers: Array[Seeker] = []
	for index in arguments[0].to_int():
		var room := _room(Vector2(index & 15, index >> 4) * 1000.0)
		seekers.append(Seeker.new())
		seekers[-1].dice.seed = index
		seekers[-1].begin()
		room.add_child(seekers[-1])
		add_child(room)
	add_child(load("res://benchmarks/%s_driver.gd" % arguments[1]).new(seekers))


func _room(place: Vector2) -> Node2D:
	var walls := StaticBody2D.new()
	for direction: Vector2 in [Vector2.LEFT, Vector2.RIGHT, Vector2.UP, Vector2.DOWN]:
		var wall := CollisionShape2D.new()
		wall.shape = RectangleShape2D.new()
		wall.shape.size = Vector2(_WALL, 2.0 * (Seeker.HALF_ROOM + _WALL))
		wall.transform = Transform2D(direction.angle(), direction * (Seeker.HALF_ROOM + _WALL / 2.0))
		walls.add_child(wall)
	var room := Node2D.new()
	room.position = place
	room.add_child(walls)
	return room

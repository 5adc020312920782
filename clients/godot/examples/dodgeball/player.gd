extends Node2D
## One player's body. It runs inside its own half, and throws straight across.

const RADIUS := 14.0
const SPEED := 150.0
const LIVES := 3
const RELOAD_SECONDS := 0.8
## From the centre of the court to a corner.
const REACH := Vector2(220.0, 130.0)

@export var color := Color.WHITE
## 1 if it throws to the right, and -1 if to the left.
@export var facing := 1.0

## At most 1 long, as the player sees it: x is towards the other team.
var run := Vector2.ZERO
var lives := LIVES:
	set(value):
		lives = value
		visible = lives > 0
		queue_redraw()
var reload := 0.0

@onready var agent: Node = $Agent


func _physics_process(delta: float) -> void:
	reload = maxf(reload - delta, 0.0)
	var place := as_seen(position) + run * SPEED * delta
	position = as_seen(place.clamp(Vector2.ONE * RADIUS - REACH, Vector2(-2.0 * RADIUS, REACH.y - RADIUS)))


func _draw() -> void:
	draw_circle(Vector2.ZERO, RADIUS, color, true, -1.0, true)
	if agent.is_person:
		draw_arc(Vector2.ZERO, RADIUS + 3.0, 0.0, TAU, 32, Color.WHITE, 1.5, true)
	for life in lives:
		draw_circle(Vector2(6.0 * (life - 1), 0.0), 2.0, Color.WHITE, true, -1.0, true)


## Mirrors a place or a direction for the team on the right, so that one policy plays both sides.
func as_seen(vector: Vector2) -> Vector2:
	return Vector2(vector.x * facing, vector.y)

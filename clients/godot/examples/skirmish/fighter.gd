extends CharacterBody2D
## A disc that walks, strikes and dies. It knows nothing of envbridge.

signal died

const SPEED := 120.0
const RADIUS := 10.0
const REACH := 40.0
const FULL_HEALTH := 3
const COOLDOWN_FRAMES := 20
const COLORS: Dictionary[String, Color] = {"red": Color.INDIAN_RED, "blue": Color.CORNFLOWER_BLUE}

var team := "red"
var health := FULL_HEALTH
var cooldown := 0
var heading := Vector2.ZERO


func _ready() -> void:
	add_to_group(team)


func _physics_process(_delta: float) -> void:
	cooldown = maxi(cooldown - 1, 0)
	velocity = heading * SPEED
	move_and_slide()


func _draw() -> void:
	draw_circle(Vector2.ZERO, RADIUS, COLORS[team])
	draw_arc(Vector2.ZERO, RADIUS + 3.0, 0.0, TAU * health / FULL_HEALTH, 24, Color.WHITE, 2.0)


func hurt() -> void:
	health -= 1
	queue_redraw()
	if health == 0:
		died.emit()
		queue_free()


func nearest_enemy() -> CharacterBody2D:
	var nearest: CharacterBody2D = null
	for other: CharacterBody2D in get_parent().get_children():
		if other.team != team and other.health > 0:
			if nearest == null or position.distance_to(other.position) < position.distance_to(nearest.position):
				nearest = other
	return nearest


func can_strike() -> bool:
	var enemy := nearest_enemy()
	return cooldown == 0 and enemy != null and position.distance_to(enemy.position) <= REACH

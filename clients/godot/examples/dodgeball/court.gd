extends Node2D
## The floor, the four players and the balls in flight.

const Player := preload("player.gd")

const _BALL_SPEED := 320.0
const _BALL_RADIUS := 5.0
const _HIT_REWARD := 0.25

## Each has a place, a velocity and a thrower.
var balls: Array[Dictionary] = []

@onready var players: Array[Player] = [$Red0, $Red1, $Blue0, $Blue1]


func _physics_process(delta: float) -> void:
	for ball: Dictionary in balls.duplicate():
		ball.place += ball.velocity * delta
		if _hits_somebody(ball) or not Rect2(-Player.REACH, 2.0 * Player.REACH).has_point(ball.place):
			balls.erase(ball)
	if not DisplayServer.get_name() == "headless":
		queue_redraw()


func _draw() -> void:
	draw_rect(Rect2(-Player.REACH, 2.0 * Player.REACH), Color(0.25, 0.22, 0.18))
	draw_line(Vector2(0.0, -Player.REACH.y), Vector2(0.0, Player.REACH.y), Color(1.0, 1.0, 1.0, 0.3), 2.0)
	for ball in balls:
		draw_circle(ball.place, _BALL_RADIUS, ball.thrower.color.lightened(0.5), true, -1.0, true)


func throw(thrower: Player, direction: Vector2) -> void:
	balls.append({"place": thrower.position, "velocity": direction * _BALL_SPEED, "thrower": thrower})


## The players that face this way and are still in the game.
func standing(facing: float) -> Array[Player]:
	return players.filter(func(player: Player) -> bool: return player.facing == facing and player.lives > 0)


## The other team's balls that have not passed this player, from the nearest.
func balls_towards(player: Player) -> Array[Dictionary]:
	var coming := balls.filter(
		func(ball: Dictionary) -> bool:
			var lead: float = (ball.place.x - player.position.x) * player.facing
			return ball.thrower.facing != player.facing and lead > -Player.RADIUS
	)
	coming.sort_custom(
		func(one: Dictionary, other: Dictionary) -> bool:
			return one.place.distance_to(player.position) < other.place.distance_to(player.position)
	)
	return coming


func _hits_somebody(ball: Dictionary) -> bool:
	for player in players:
		var is_target: bool = player.lives and player.facing != ball.thrower.facing
		if is_target and player.position.distance_to(ball.place) < Player.RADIUS + _BALL_RADIUS:
			player.lives -= 1
			player.agent.add_reward(-_HIT_REWARD)
			ball.thrower.agent.add_reward(_HIT_REWARD)
			return true
	return false

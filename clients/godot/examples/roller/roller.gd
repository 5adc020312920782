extends Node3D
## Lays the courses out in a grid. Its exported variables are the trainer's parameters.

const Course := preload("course.tscn")

const GRID := Vector2i(4, 4)
const SPACING := 13.0

## The force on the ball for an action of 1, in newtons.
@export_range(1.0, 30.0) var push := 12.0
## How far from the ball the goal starts.
@export_range(2.0, 8.0) var goal_distance := 7.0


func _ready() -> void:
	for row in GRID.y:
		for column in GRID.x:
			var course: Node3D = Course.instantiate()
			course.position = Vector3(column - (GRID.x - 1) / 2.0, 0.0, row - (GRID.y - 1) / 2.0) * SPACING
			course.get_node("Ball/Agent").settings = self
			add_child(course)
			$Scoreboard.follow(course.get_node("Ball/Agent"))

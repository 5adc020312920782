class_name EnvSeats
extends Resource
## Some places in an arena's roster. The trainer knows them as TEAM_0, TEAM_1 and so on.

@export var team := ""
@export var behavior := "agent"
@export_range(1, 64, 1, "or_greater") var count := 1

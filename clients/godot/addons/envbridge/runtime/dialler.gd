extends RefCounted
## Dials until a trainer says Welcome, without holding up the game.

const Faults := preload("../wire/faults.gd")
const Link := preload("../wire/link.gd")
const Response := preload("../wire/response.gd")
const Route := preload("../wire/route.gd")

const _FIRST_PAUSE_MSEC := 50
const _LONGEST_PAUSE_MSEC := 1000
const _HANDSHAKE_MSEC := 30_000

var route: Route
## Why the last try failed, or "".
var problem := ""
var was_refused := false

var _hello: PackedByteArray
var _link: Link
var _has_said_hello := false
var _pause := _FIRST_PAUSE_MSEC
## When to try again, or to give up the try under way.
var _deadline := 0


func _init(to_route: Route, hello: PackedByteArray) -> void:
	route = to_route
	_hello = hello


## A link that has been welcomed, or null for now.
func poll() -> Link:
	if _link == null:
		if was_refused or Time.get_ticks_msec() < _deadline:
			return null
		_link = Link.new(route)
		_has_said_hello = false
		_deadline = Time.get_ticks_msec() + _HANDSHAKE_MSEC
	var link := _link
	link.shake_hands()
	if link.state == Link.State.OPEN and _is_welcomed():
		problem = ""
		_pause = _FIRST_PAUSE_MSEC
		_rest()
		return link
	if Time.get_ticks_msec() > _deadline:
		link.close("it accepted the connection, or dropped it, and said nothing")
	if link.state == Link.State.CLOSED:
		problem = "cannot use a trainer at %s: %s" % [route.address, link.problem]
		was_refused = link.was_refused
		_rest()
	return null


func _rest() -> void:
	_link = null
	_deadline = Time.get_ticks_msec() + _pause
	_pause = mini(2 * _pause, _LONGEST_PAUSE_MSEC)


func _is_welcomed() -> bool:
	if not _has_said_hello:
		_link.send(_hello)
		_has_said_hello = true
	if not _link.receive():
		return false
	var response := Response.decode(_link.message, _link.attachment)
	if response.kind == Response.Kind.WELCOME:
		_link.max_frame_bytes = response.max_frame_bytes
		_link.capabilities = response.capabilities
		return true
	_link.refuse("the trainer refused this simulator: " + (response.reason if response.reason else "no Welcome came"))
	return false
